/* The files of this machine that a command uses: those that it copies into a run, those that it copies out,
 * and the one that keeps a session. */
#include "cli/files.h"

#include "os/draft.h"
#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Copying in ---- */

static bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static bool past_limit(const char *path)
{
    errno = EFBIG;
    return problem("%s does not fit in the files limit (%d files; for their size, see --max-files)", path,
                   FILES_MAX);
}

/* `below` is empty or starts with a slash. */
static bool add_file(struct file_list *list, const char *path, const char *name, const char *below)
{
    if (list->count == FILES_MAX)
        return past_limit(path);
    struct evbuffer *content = evbuffer_new();
    bool done = read_file(path, list->room, content) || (errno == EFBIG && past_limit(path));
    if (done) {
        char *inside = NULL;
        if (asprintf(&inside, "%s%s", name, below + (!*name && *below)) < 0)
            inside = NULL;
        list->room -= evbuffer_get_length(content);
        files_append(list, must(inside), content);
    }
    evbuffer_free(content);
    return done;
}

/* Links inside a folder are left out: they could lead the guest to anything. */
static bool add_tree(struct file_list *list, char *root, const char *name)
{
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return problem("cannot read '%s': %s", root, strerror(errno));
    bool done = true;
    for (FTSENT *entry = fts_read(walk); entry; entry = done ? fts_read(walk) : NULL) {
        int kind = entry->fts_info;
        if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
            done = problem("cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (kind == FTS_F || (entry->fts_level == FTS_ROOTLEVEL && kind != FTS_D && kind != FTS_DP))
            done = add_file(list, entry->fts_path, name, entry->fts_path + strlen(root));
    }
    int error = errno;
    fts_close(walk);
    errno = error;
    return done;
}

bool files_add(struct file_list *list, const char *argument)
{
    char *copy = must(strdup(argument));
    char *equals = access(argument, F_OK) == 0 ? NULL : strchr(copy, '=');
    char *path = equals ? equals + 1 : copy;
    if (equals)
        *equals = '\0';
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/';)
        path[--size] = '\0';
    const char *name = equals ? copy : basename(path);
    bool done = add_tree(list, path, is_dots(name) ? "" : name);
    free(copy);
    return done;
}

bool files_add_all(struct file_list *list, const struct words *arguments)
{
    for (size_t i = 0; i < arguments->count; i++)
        if (!files_add(list, arguments->items[i]))
            return false;
    return true;
}

/* ---- Copying out ---- */

/* With `durable`, the bytes are on the disk before they have the name. Sets errno on failure. */
static bool replace_file(int folder, const char *name, isolet_bytes content, mode_t mode, bool durable)
{
    struct draft draft;
    return draft_open(&draft, folder, mode) &&
           draft_finish(&draft, name, write_all(draft.fd, content) && (!durable || fsync(draft.fd) == 0));
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Sweeps `folder`, which holds the file at `path` below --out. A sweep for each file would take quadratic
 * time, so the command remembers the folders that have had theirs. */
static void sweep_once(int folder, const char *path)
{
    static void *swept;
    char *key = must(strndup(path, strlen(path) - strlen(basename(path))));
    if (*(char **)must(tsearch(key, &swept, compare_texts)) == key)
        drafts_sweep(folder);
    else
        free(key);
}

/* Makes a folder if need be, and opens it. Takes over `parent`. Returns -1 with errno set on failure. */
static int enter_folder(int parent, const char *name, bool follows_link)
{
    int made = mkdirat(parent, name, 0777) == 0 ? 0 : errno;
    int fd = process_open_folder(parent, name, follows_link);
    int error = fd >= 0 ? 0 : errno == ENOENT && made ? made : errno;
    close(parent);
    errno = error;
    return fd;
}

int files_open_folder(const char *path)
{
    char *copy = must(strdup(path));
    int fd = process_open_folder(AT_FDCWD, *path == '/' ? "/" : *path ? "." : "", true);
    for (char *rest = copy; fd >= 0 && rest;) {
        const char *part = strsep(&rest, "/");
        if (*part)
            fd = enter_folder(fd, part, true);
    }
    if (fd < 0)
        problem("cannot use the folder '%s': %s", path, strerror(errno));
    free(copy);
    return fd;
}

static bool write_below(int folder, char *path, const isolet_file *file)
{
    for (int fd = fcntl(folder, F_DUPFD_CLOEXEC, 0); fd >= 0;) {
        const char *part = strsep(&path, "/");
        bool valid = *part && !is_dots(part);
        if (valid && path) {
            fd = enter_folder(fd, part, false);
            continue;
        }
        sweep_once(fd, file->path);
        bool done = valid && replace_file(fd, part, file->content, 0666, false);
        int error = valid ? errno : EINVAL;
        close(fd);
        errno = error;
        return done;
    }
    return false;
}

bool files_write(int folder, const isolet_file *file)
{
    char *path = must(strdup(file->path + (*file->path == '/'))); /* of a mount that is elsewhere */
    bool done = write_below(folder, path, file) ||
                problem("cannot write a file of the program: %s: '%s'",
                        errno == ENOTDIR ? "a link or a file is in the place of its folder" : strerror(errno),
                        file->path);
    free(path);
    return done;
}

/* ---- A session's file ---- */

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
static bool lock_session_file(struct session_file *file)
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

static void unlock_session_file(struct session_file *file)
{
    close(file->fd);
    free(file->path);
    file->path = NULL;
}

static int start_session(struct session_file *file, isolet_bytes saved, const struct settings *settings)
{
    isolet_session_options options = ISOLET_SESSION_OPTIONS_INIT;
    options.limits = &settings->limits;
    options.tools = settings->tools ? settings->tools->declared : NULL;
    options.mounts = settings->grants.mounts;
    options.network = settings->grants.network;
    options.flags = file->allows_divergence ? ISOLET_SESSION_ALLOW_DIVERGENCE : 0;
    isolet_status status = saved.size ? isolet_session_load(settings->engine, saved, &options, &file->session)
                                      : isolet_session_new(settings->engine, &options, &file->session);
    if (status != ISOLET_OK)
        return exit_for_status(status, saved.size ? file->name : NULL);
    if (isolet_session_warning(file->session))
        complain("%s: %s", file->name, isolet_session_warning(file->session));
    return EXIT_DONE;
}

int session_file_open(struct session_file *file, const char *name, const struct settings *settings)
{
    uint64_t most = isolet_dump_max(&settings->limits);
    struct evbuffer *saved = evbuffer_new();
    file->name = name;
    bool ready = !name || (lock_session_file(file) && read_all(file->fd, name, most, saved));
    int code = ready ? start_session(file, bytes_of(saved), settings) : exit_for_problem();
    evbuffer_free(saved);
    return code;
}

static bool replace_session_file(const struct session_file *file, isolet_bytes saved)
{
    struct stat old;
    const char *name = basename(file->path);
    char *folder_path = must(strndup(file->path, (size_t)(name - file->path)));
    int folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(folder_path);
    if (folder >= 0)
        drafts_sweep(folder);
    bool done = folder >= 0 && fstat(file->fd, &old) == 0 &&
                replace_file(folder, name, saved, old.st_mode & 0777, true) && fsync(folder) == 0;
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
    bool is_portable = isolet_session_is_portable(file->session);
    isolet_status status =
        isolet_session_dump(file->session, is_portable ? 0 : ISOLET_DUMP_NOT_PORTABLE, &saved);
    if (status != ISOLET_OK)
        return exit_for_status(status, file->name);
    if (!is_portable)
        complain("%s has outgrown its journal, so only this image can load it", file->name);
    bool done = replace_session_file(file, (isolet_bytes){saved.data, saved.size});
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
    unlock_session_file(file);
}
