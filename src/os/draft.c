/* Provides draft.h.
 *
 * A writer holds a lock on its draft until that is renamed, and the kernel drops the lock if the writer dies.
 * So a draft that can be locked has been abandoned. Names are random and never used twice: nobody can plant
 * a link at one, and no writer can rename another's draft, even on a file system whose locks do not work. */
#include "os/draft.h"

#include "os/lacking.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PREFIX ".isolet-"
#define SUFFIX ".draft"

enum { DIGITS = 16, UNLOCKED_DRAFT_SECONDS = 60 };

/* ---- Writing ---- */

/* False if a sweep came between the making of the file and this. */
static bool claim(int fd)
{
    struct stat status;
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        return errno != EWOULDBLOCK;
    return fstat(fd, &status) != 0 || status.st_nlink > 0;
}

bool draft_open(struct draft *draft, int folder, mode_t mode)
{
    draft->folder = folder;
    for (int tries = 0; tries < 100; tries++) {
        uint64_t random;
        if (getentropy(&random, sizeof random) != 0)
            return false;
        (void)snprintf(draft->name, sizeof draft->name, PREFIX "%0*" PRIx64 SUFFIX, DIGITS, random);
        draft->fd = openat(folder, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (draft->fd < 0 || claim(draft->fd))
            return draft->fd >= 0;
        draft_finish(draft, NULL, false);
    }
    errno = EAGAIN;
    return false;
}

/* A network file system may report a failed write only at a close. Closing a copy keeps the lock. */
static bool is_flushed(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) == 0;
}

bool draft_finish(struct draft *draft, const char *name, bool is_whole)
{
    bool done =
        is_whole && is_flushed(draft->fd) && renameat(draft->folder, draft->name, draft->folder, name) == 0;
    int error = errno;
    if (!done)
        unlinkat(draft->folder, draft->name, 0);
    close(draft->fd);
    errno = error;
    return done;
}

bool draft_path_beside(const char *path, char out[PATH_MAX])
{
    uint64_t random;
    const char *slash = strrchr(path, '/');
    int folder_size = slash ? (int)(slash + 1 - path) : 0;
    if (getentropy(&random, sizeof random) != 0)
        return false;
    int size = snprintf(out, PATH_MAX, "%.*s./" PREFIX "%0*" PRIx64, folder_size, path, DIGITS, random);
    errno = ENAMETOOLONG;
    return size < PATH_MAX;
}

/* ---- Sweeping ---- */

/* What follows the prefix and the digits, or NULL if `name` does not start with those. */
static const char *suffix_of(const char *name)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return NULL;
    name += strlen(PREFIX);
    return strspn(name, "0123456789abcdef") == DIGITS ? name + DIGITS : NULL;
}

/* The kernel grants a write lease only on a file that nobody else has open. It signals the holder if anyone
 * opens the file meanwhile, and SIGURG is harmless, where the default SIGIO would end the process. */
static bool is_open_only_here(int fd)
{
#ifdef F_SETSIG
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 &&
           fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
#else
    return fd < 0; /* nobody can tell, so the draft stays */
#endif
}

/* A draft without a suffix has no lock: it is the first release's, or comes from draft_path_beside. Its maker
 * keeps it open for all but a moment, which the age covers. */
static bool is_abandoned(int fd, bool has_suffix)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    return has_suffix ? flock(fd, LOCK_SH | LOCK_NB) == 0
                      : status.st_mtime < time(NULL) - UNLOCKED_DRAFT_SECONDS && is_open_only_here(fd);
}

static void remove_if_abandoned(int folder, const char *name)
{
    const char *suffix = suffix_of(name);
    if (!suffix || (*suffix && strcmp(suffix, SUFFIX) != 0))
        return;
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (is_abandoned(fd, *suffix != '\0'))
        unlinkat(folder, name, 0);
    close(fd);
}

void drafts_sweep(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    DIR *entries = fdopendir(fd);
    if (!entries) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(entries));)
        remove_if_abandoned(folder, entry->d_name);
    closedir(entries);
}
