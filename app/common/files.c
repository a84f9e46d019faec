#include "common/files.h"

#include "common/support.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

void files_append(struct file_list *list, char *path, struct evbuffer *content)
{
    size_t size = evbuffer_get_length(content);
    char *data = allocate(size);
    evbuffer_remove(content, data, size);
    list->items = reallocate(list->items, (list->count + 1) * sizeof *list->items);
    list->items[list->count++] = (isolet_file){path, {data, size}};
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

void files_clear(struct file_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free((void *)list->items[i].path);
        free((void *)list->items[i].content.data);
    }
    free(list->items);
    *list = (struct file_list){0};
}

/* Takes over `parent`. Returns -1 with errno set on failure. */
static int enter(int parent, const char *name, int flags)
{
    int made = mkdirat(parent, name, 0777) == 0 ? 0 : errno;
    int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);
    int error = fd >= 0 ? 0 : errno == ENOENT && made ? made : errno;
    close(parent);
    errno = error;
    return fd;
}

int files_open_folder(const char *path)
{
    char *copy = must(strdup(path));
    int fd = open(*path == '/' ? "/" : *path ? "." : "", O_PATH | O_CLOEXEC);
    for (char *rest = copy; fd >= 0 && rest;) {
        const char *part = strsep(&rest, "/");
        if (*part)
            fd = enter(fd, part, 0);
    }
    if (fd < 0)
        problem("cannot use the folder '%s': %s", path, strerror(errno));
    free(copy);
    return fd;
}

static bool write_below(int folder, char *path, isolet_bytes content)
{
    for (int fd = fcntl(folder, F_DUPFD_CLOEXEC, 0); fd >= 0;) {
        const char *part = strsep(&path, "/");
        bool valid = *part && !is_dots(part);
        if (valid && path) {
            fd = enter(fd, part, O_NOFOLLOW);
            continue;
        }
        bool done = valid && replace_file(fd, part, content, 0666, false);
        int error = valid ? errno : EINVAL;
        close(fd);
        errno = error;
        return done;
    }
    return false;
}

bool files_write(int folder, const isolet_file *file)
{
    char *path = must(strdup(file->path));
    bool done = write_below(folder, path, file->content) ||
                problem("cannot write a file of the program: %s: '%s'",
                        errno == ENOTDIR ? "a link or a file is in the place of its folder" : strerror(errno),
                        file->path);
    free(path);
    return done;
}
