/* A helper inherits nothing of the host's but what it is given. */
#include "os/helper.h"

#include "os/home.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A descriptor may have the number that another is to get, so each goes by way of a copy above all of those.
 */
static int plan_descriptors(const struct helper *helper, int copies[], posix_spawn_file_actions_t *actions)
{
    for (int i = 0; i < helper->descriptor_count; i++) {
        bool is_given = helper->descriptors[i] >= 0;
        copies[i] = is_given ? fcntl(helper->descriptors[i], F_DUPFD_CLOEXEC, HELPER_DESCRIPTORS_MAX) : 0;
        if (copies[i] < 0)
            return errno;
        if (is_given ? posix_spawn_file_actions_adddup2(actions, copies[i], i)
                     : posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_WRONLY, 0))
            return ENOMEM;
    }
    return os_spawn_close_from(actions, helper->descriptor_count) ? 0 : ENOMEM;
}

/* The helper gets a process group of its own, so that a terminal's signals are for the host to handle. */
isolet_status helper_start(const struct helper *helper, pid_t *process)
{
    char path[PATH_MAX];
    TRY(home_path(helper->name, path));
    char *const arguments[] = {path, (char *)helper->arguments[0], (char *)helper->arguments[1], NULL};
    char *const environment[] = {(char *)helper->variable, NULL};
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    int copies[HELPER_DESCRIPTORS_MAX] = {0};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = plan_descriptors(helper, copies, &actions)
                    ?: posix_spawn(process, path, &actions, &attributes, arguments, environment);
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        if (copies[i] > 0)
            close(copies[i]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = error;
    return error ? fail(ISOLET_E_SYSTEM, "cannot start %s %s: %m", helper->role, path) : ISOLET_OK;
}

/* The host may reap children itself, and then the number is no longer ours to signal. */
void helper_end(pid_t process)
{
    if (waitpid(process, NULL, WNOHANG) != 0)
        return;
    kill(process, SIGKILL);
    while (waitpid(process, NULL, 0) < 0 && errno == EINTR)
        continue;
}
