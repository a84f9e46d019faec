/* isolet-confine SECONDS BYTES PROGRAM [ARGUMENT]...
 * Runs a program that is to read hostile input, with that much CPU time and memory. It can read its working
 * directory, itself and the system's libraries, and write only to the descriptors that it is given. It can
 * make threads, but no process, socket or signal. Without Landlock in the kernel, it can read what its user
 * can. */
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define YES BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define NO(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), YES
/* Gives one verdict if an argument has any of these bits, and otherwise the other. */
#define BY_BITS(name, argument, bits, with, without)                                                         \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 4), LOAD(args[argument]),                             \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1), with, without

static bool filter_calls(void)
{
    static struct sock_filter steps[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
        NO(ENOSYS),
        LOAD(nr),
        ALLOW(futex),
        ALLOW(sched_yield),
        ALLOW(read),
        ALLOW(pread64),
        ALLOW(write),
        ALLOW(writev),
        ALLOW(lseek),
        ALLOW(close),
        ALLOW(fstat),
        ALLOW(newfstatat),
        ALLOW(statx),
        ALLOW(getdents64),
        ALLOW(getcwd),
        ALLOW(readlinkat),
        ALLOW(faccessat),
        ALLOW(ppoll),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(mremap),
        ALLOW(mprotect),
        ALLOW(madvise),
        ALLOW(getrandom),
        ALLOW(gettid),
        ALLOW(getpid),
        ALLOW(getuid),
        ALLOW(rt_sigaction),
        ALLOW(rt_sigprocmask),
        ALLOW(rt_sigreturn),
        ALLOW(sigaltstack),
        ALLOW(rseq),
        ALLOW(set_robust_list),
        ALLOW(set_tid_address),
        ALLOW(sched_getaffinity),
        ALLOW(clock_gettime),
        ALLOW(clock_nanosleep),
        ALLOW(execve),
        ALLOW(exit),
        ALLOW(exit_group),
#ifdef __x86_64__
        ALLOW(arch_prctl),
        ALLOW(access),
        ALLOW(readlink),
        ALLOW(poll),
        ALLOW(stat),
        ALLOW(lstat),
#endif
        BY_BITS(fcntl, 1, ~3U, NO(EPERM), YES), /* F_GETFD, F_SETFD and the like */
        BY_BITS(openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, NO(EACCES), YES),
        BY_BITS(clone, 0, CLONE_THREAD, YES, NO(EPERM)),
        NO(ENOSYS), /* which also makes libc use `clone` in place of `clone3`, whose flags a filter cannot see
                     */
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

static bool hide_files(const char *program)
{
    const unsigned files = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE;
    const struct landlock_ruleset_attr handled = {.handled_access_fs = files | LANDLOCK_ACCESS_FS_READ_DIR};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (rules < 0)
        return errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM;
    const char *const shown[] = {program,  "/etc/ld.so.cache", ".",         "/lib",
                                 "/lib64", "/usr/lib",         "/usr/lib64"};
    for (size_t i = 0; i < sizeof shown / sizeof *shown; i++) {
        struct landlock_path_beneath_attr rule = {i < 2 ? files : handled.handled_access_fs,
                                                  open(shown[i], O_PATH | O_CLOEXEC)};
        if (rule.parent_fd >= 0 &&
            syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
            return false;
    }
    return syscall(SYS_landlock_restrict_self, rules, 0) == 0;
}

static bool set_limit(int resource, const char *amount)
{
    rlim_t most = strtoull(amount, NULL, 10);
    return setrlimit(resource, &(struct rlimit){most, most}) == 0;
}

int main(int count, char **arguments)
{
    enum { CANNOT_CONFINE = 125 };
    errno = EINVAL;
    if (count > 3 && set_limit(RLIMIT_CPU, arguments[1]) && set_limit(RLIMIT_DATA, arguments[2]) &&
        set_limit(RLIMIT_CORE, "0") && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        hide_files(arguments[3]) && filter_calls())
        execv(arguments[3], arguments + 3);
    perror("isolet-confine");
    return CANNOT_CONFINE;
}
