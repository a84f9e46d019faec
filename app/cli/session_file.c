#include "cli/session_file.h"

#include "common/cli.h"
#include "common/support.h"
#include "common/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_at(int fd, const char *path, struct stat *opened)
{
    struct stat named;
    return fstat(fd, opened) == 0 && stat(path, &named) == 0 && opened->st_ino == named.st_ino &&
           opened->st_dev == named.st_dev;
}

static bool wait_for_lock(int fd, const char *name)
{
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK && isatty(STDERR_FILENO))
        complain("waiting for another command that has %s open", name);
    return flock(fd, LOCK_EX) == 0;
}

/* The holder of the lock replaces the file, so the one that was waited for may no longer be the session. */
static bool lock(struct session_file *file)
{
    for (;;) {
        struct stat opened;
        int fd = open(file->name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0)
            return problem("cannot open %s: %s", file->name, strerror(errno));
        bool locked =
            wait_for_lock(fd, file->name) || problem("cannot lock %s: %s", file->name, strerror(errno));
        bool current = locked && is_at(fd, file->name, &opened);
        file->path = current && S_ISREG(opened.st_mode) ? realpath(file->name, NULL) : NULL;
        if (file->path) {
            file->fd = fd;
            return true;
        }
        close(fd);
        if (!locked || current)
            return locked && problem("%s is not a plain file", file->name);
    }
}

static void unlock(struct session_file *file)
{
    close(file->fd);
    free(file->path);
    file->path = NULL;
}

static int start(struct session_file *file, isolet_bytes saved, const struct settings *settings)
{
    isolet_session_options options = ISOLET_SESSION_OPTIONS_INIT;
    options.limits = &settings->limits;
    options.tools = settings->tools ? settings->tools->declared : NULL;
    isolet_status status = saved.size ? isolet_session_load(settings->engine, saved, &options, &file->session)
                                      : isolet_session_new(settings->engine, &options, &file->session);
    return status == ISOLET_OK ? EXIT_DONE : exit_for_status(status, saved.size ? file->name : NULL);
}

int session_file_open(struct session_file *file, const char *name, const struct settings *settings)
{
    const isolet_limits *limits = &settings->limits;
    uint64_t most = 2 * (limits->memory + limits->files + limits->journal);
    struct evbuffer *saved = evbuffer_new();
    file->name = name;
    bool ready = !name || (lock(file) && read_all(file->fd, name, most, saved));
    int code = ready ? start(file, bytes_of(saved), settings) : exit_for_problem();
    evbuffer_free(saved);
    return code;
}

static bool replace(const struct session_file *file, isolet_bytes saved)
{
    struct stat old;
    char *copy = must(strdup(file->path));
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    bool done = folder >= 0 && fstat(file->fd, &old) == 0 &&
                replace_file(folder, strrchr(file->path, '/') + 1, saved, old.st_mode & 0777, true) &&
                fsync(folder) == 0;
    if (!done)
        complain("cannot save the session to %s: %s", file->name, strerror(errno));
    if (folder >= 0)
        close(folder);
    return done;
}

int session_file_save(struct session_file *file)
{
    if (!file->path)
        return EXIT_DONE;
    isolet_buffer saved;
    isolet_status status = isolet_session_dump(file->session, 0, &saved);
    if (status != ISOLET_OK) {
        status = isolet_session_dump(file->session, ISOLET_DUMP_NOT_PORTABLE, &saved);
        if (status != ISOLET_OK)
            return exit_for_status(status, file->name);
        complain("%s has outgrown its journal, so only this image can load it", file->name);
    }
    bool done = replace(file, (isolet_bytes){saved.data, saved.size});
    isolet_buffer_free(&saved);
    return done ? EXIT_DONE : EXIT_HOST;
}

void session_file_close(struct session_file *file)
{
    struct stat opened;
    isolet_session_free(file->session);
    if (!file->path)
        return;
    if (is_at(file->fd, file->path, &opened) && opened.st_size == 0)
        unlink(file->path); /* it was only there to be locked */
    unlock(file);
}
