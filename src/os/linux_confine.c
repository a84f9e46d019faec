/* Provides confine.h with a seccomp allow-list and Landlock. Neither needs root or a namespace. */
#include "os/confine.h"

#include "os/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- System calls ---- */

#define ALWAYS(kind, name) {kind, SCMP_SYS(name), {0}}
#define IF(kind, name, argument, value)                                                                      \
    {                                                                                                        \
        kind, SCMP_SYS(name),                                                                                \
        {                                                                                                    \
            argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value                                                  \
        }                                                                                                    \
    }
#define IF_BITS(kind, name, argument, mask, value)                                                           \
    {                                                                                                        \
        kind, SCMP_SYS(name),                                                                                \
        {                                                                                                    \
            argument, SCMP_CMP_MASKED_EQ, mask, value                                                        \
        }                                                                                                    \
    }

/* A row holds for its kind and for those after it. Any other call fails with ENOSYS, which also makes libc
 * use `clone` in place of `clone3`, whose flags a filter cannot see. */
static const struct rule {
    enum confinement kind;
    int call;
    struct scmp_arg_cmp condition;
} rules[] = {
    ALWAYS(CONFINE_WORKER, futex),
    ALWAYS(CONFINE_WORKER, brk),
    ALWAYS(CONFINE_WORKER, mmap),
    ALWAYS(CONFINE_WORKER, munmap),
    ALWAYS(CONFINE_WORKER, mremap),
    ALWAYS(CONFINE_WORKER, mprotect),
    IF(CONFINE_WORKER, madvise, 2, MADV_DONTNEED),
    IF(CONFINE_WORKER, madvise, 2, MADV_HUGEPAGE),
    IF(CONFINE_WORKER, madvise, 2, MADV_NOHUGEPAGE),
    IF(CONFINE_WORKER, ioctl, 1, SCAN),
    IF(CONFINE_WORKER, ioctl, 1, UFFDIO_REGISTER),
    IF_BITS(CONFINE_WORKER, clone, 0, CLONE_THREAD, CLONE_THREAD),
    ALWAYS(CONFINE_WORKER, set_robust_list),
    ALWAYS(CONFINE_WORKER, rseq),
    ALWAYS(CONFINE_WORKER, membarrier),
    ALWAYS(CONFINE_WORKER, sched_yield),
    ALWAYS(CONFINE_WORKER, sched_getaffinity),
    ALWAYS(CONFINE_WORKER, getcpu),
    ALWAYS(CONFINE_WORKER, rt_sigaction),
    ALWAYS(CONFINE_WORKER, rt_sigprocmask),
    ALWAYS(CONFINE_WORKER, rt_sigreturn),
    ALWAYS(CONFINE_WORKER, sigaltstack),
    ALWAYS(CONFINE_WORKER, restart_syscall),
    ALWAYS(CONFINE_WORKER, clock_gettime),
    ALWAYS(CONFINE_WORKER, clock_nanosleep),
    ALWAYS(CONFINE_WORKER, getrandom),
    ALWAYS(CONFINE_WORKER, getpid),
    ALWAYS(CONFINE_WORKER, gettid),
    ALWAYS(CONFINE_WORKER, exit),
    ALWAYS(CONFINE_WORKER, exit_group),
    ALWAYS(CONFINE_COMPILER, read),
    ALWAYS(CONFINE_COMPILER, write),
    ALWAYS(CONFINE_COMPILER, writev),
    ALWAYS(CONFINE_COMPILER, setitimer),
    ALWAYS(CONFINE_COMPILER, pause),
    ALWAYS(CONFINE_COMPILER, ppoll),
    IF_BITS(CONFINE_CHECKER, openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY),
    IF(CONFINE_CHECKER, fcntl, 1, F_GETFD),
    IF(CONFINE_CHECKER, fcntl, 1, F_SETFD),
    IF(CONFINE_CHECKER, fcntl, 1, F_GETFL),
    ALWAYS(CONFINE_CHECKER, execve),
    ALWAYS(CONFINE_CHECKER, arch_prctl),
    ALWAYS(CONFINE_CHECKER, set_tid_address),
    ALWAYS(CONFINE_CHECKER, pread64),
    ALWAYS(CONFINE_CHECKER, lseek),
    ALWAYS(CONFINE_CHECKER, close),
    ALWAYS(CONFINE_CHECKER, poll),
    ALWAYS(CONFINE_CHECKER, stat),
    ALWAYS(CONFINE_CHECKER, lstat),
    ALWAYS(CONFINE_CHECKER, fstat),
    ALWAYS(CONFINE_CHECKER, newfstatat),
    ALWAYS(CONFINE_CHECKER, statx),
    ALWAYS(CONFINE_CHECKER, access),
    ALWAYS(CONFINE_CHECKER, faccessat),
    ALWAYS(CONFINE_CHECKER, readlink),
    ALWAYS(CONFINE_CHECKER, readlinkat),
    ALWAYS(CONFINE_CHECKER, getdents64),
    ALWAYS(CONFINE_CHECKER, getcwd),
    ALWAYS(CONFINE_CHECKER, getuid),
};

/* Returns 0, or a negative error number. Loading the filter sets no_new_privs. */
static int filter_calls(enum confinement kind)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!filter)
        return -ENOSYS;
    /* abort() signals its own process. */
    int error = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1)
                    ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
                                        SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0));
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules) && !error; rule++)
        if (rule->kind <= kind)
            error = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, rule->call, rule->condition.op != 0,
                                           &rule->condition);
    error = error ?: seccomp_load(filter);
    seccomp_release(filter);
    return error;
}

/* ---- Files ---- */

static bool allow_reading(int ruleset, const char *path, bool is_folder)
{
    struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE |
                                                  (is_folder ? LANDLOCK_ACCESS_FS_READ_DIR : 0),
                                              open(path, O_PATH | O_CLOEXEC)};
    return rule.parent_fd < 0 ||
           syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* Denies all that this version of Landlock knows of. Older headers lack the later fields. */
static bool hide_files(long version, const char *program)
{
    static const char *const folders[] = {".", "/lib", "/lib64", "/usr/lib", "/usr/lib64"};
    static const uint8_t file_rights[] = {0, 13, 14, 15, 15, 16};
    const uint64_t denied[] = {
        (UINT64_C(1) << file_rights[size_min((uint64_t)version, COUNT_OF(file_rights) - 1)]) - 1,
        version >= 4 ? 3 : 0,  /* binding and connecting by TCP */
        version >= 6 ? 3 : 0}; /* abstract sockets and signals, outside the process */
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, denied, sizeof denied, 0);
    bool is_ready = ruleset >= 0 && (!program || (allow_reading(ruleset, program, false) &&
                                                  allow_reading(ruleset, "/etc/ld.so.cache", false)));
    for (size_t i = 0; program && is_ready && i < COUNT_OF(folders); i++)
        is_ready = allow_reading(ruleset, folders[i], true);
    return is_ready && syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 && close(ruleset) == 0;
}

isolet_status confine(enum confinement kind, const char *program, const char **layers)
{
    long landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return fail(ISOLET_E_SYSTEM, "cannot set no_new_privs: %m");
    /* A checker may need root's right to read its program. */
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (kind != CONFINE_CHECKER &&
        syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, none) != 0)
        return fail(ISOLET_E_SYSTEM, "cannot drop capabilities: %m");
    if (landlock > 0 && !hide_files(landlock, program))
        return fail(ISOLET_E_SYSTEM, "cannot apply Landlock: %m");
    int error = filter_calls(kind);
    if (error) {
        errno = -error;
        return fail(ISOLET_E_SYSTEM, "cannot install the seccomp filter: %m");
    }
    *layers = landlock > 0 ? "no_new_privs, seccomp, Landlock" : "no_new_privs, seccomp";
    return ISOLET_OK;
}
