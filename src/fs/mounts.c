/* The folders that the host grants, and its answers to questions about them.
 *
 * The host never follows a link below a mount. It opens a path name by name, each in the folder before it and
 * none of them "..", so neither a link nor a rename that races with it leads outside. A link is only shown to
 * the guest, which follows it in its own file system. */
#include "fs/mounts.h"

#include "fs/fs.h"
#include "os/lacking.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOUNTS_MAX = 100 };

#define OPEN_BELOW (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* ---- A set of mounts ---- */

/* Writes a name without needless dots and slashes, and relative if it is in the working directory. */
static const char *tidy_name(isolet_bytes name, char out[FS_PATH_MAX + 1])
{
    char *end = out;
    for (bool has_slash = *name.data == '/'; name.size;) {
        isolet_bytes part = path_take_name(&name);
        if (part.size == 0 || bytes_equal(part, LITERAL(".")))
            continue;
        if (!name_is_valid(part))
            return NULL;
        end = mempcpy(mempcpy(end, "/", has_slash), part.data, part.size);
        has_slash = true;
    }
    *end = '\0';
    return path_in_workspace(out);
}

static isolet_status add(isolet_mounts *mounts, const isolet_mount *given)
{
    char room[FS_PATH_MAX + 1] = "";
    isolet_bytes text = bytes_from(given->name);
    const char *name =
        text.size && text.size <= FS_PATH_MAX && utf8_is_valid(text) ? tidy_name(text, room) : NULL;
    if (!name || (!*room && *text.data == '/'))
        return fail(
            ISOLET_E_ARGUMENT,
            "a mount cannot be named \"%.200s\": give a path in UTF-8 other than \"/\", with no \"..\" part",
            text.data);
    for (const struct mount *other = mounts->items; other < mounts->items + mounts->count; other++)
        if (path_below(other->name, name) || path_below(name, other->name))
            return fail(ISOLET_E_ARGUMENT, "the mounts \"%.200s\" and \"%.200s\" overlap",
                        *other->name ? other->name : ".", text.data);
    struct stat status;
    struct mount *mount = &mounts->items[mounts->count++];
    *mount = (struct mount){.name = strdup(name), .is_read_only = given->read_only};
    mount->path = mount->name ? realpath(bytes_from(given->path).data, NULL) : NULL;
    if (!mount->path && errno == ENOMEM)
        return fail_nomem();
    if (!mount->path || stat(mount->path, &status) != 0)
        return fail(ISOLET_E_ARGUMENT, "cannot mount \"%.200s\": %m", bytes_from(given->path).data);
    if (!S_ISDIR(status.st_mode))
        return fail(ISOLET_E_ARGUMENT, "cannot mount \"%.200s\": it is not a folder", given->path);
    buffer_put_string(&mounts->declared, name);
    buffer_put_number(&mounts->declared, given->read_only);
    return buffer_check(&mounts->declared, "the list of mounts");
}

isolet_status mounts_new(const isolet_mount *list, size_t count, isolet_mounts **out)
{
    if (count > MOUNTS_MAX)
        return fail(ISOLET_E_LIMIT, "there are more than %d mounts", MOUNTS_MAX);
    if (count && !list)
        return fail(ISOLET_E_ARGUMENT, "the list of mounts is NULL, but its count is %zu", count);
    isolet_mounts *mounts = calloc(1, sizeof *mounts + count * sizeof *mounts->items);
    if (!mounts)
        return fail_nomem();
    mounts->references = 1;
    mounts->declared = TRUSTED_BUFFER;
    isolet_status status = ISOLET_OK;
    for (size_t i = 0; status == ISOLET_OK && i < count; i++) {
        isolet_mount given = ISOLET_MOUNT_INIT;
        status =
            options_read(&given, (const char *)list + i * list->size, "isolet_mount") ?: add(mounts, &given);
    }
    if (status == ISOLET_OK)
        *out = mounts;
    else
        mounts_release(mounts);
    return status;
}

isolet_mounts *mounts_retain(isolet_mounts *mounts)
{
    if (mounts)
        mounts->references++;
    return mounts;
}

void mounts_release(isolet_mounts *mounts)
{
    if (!mounts || atomic_fetch_sub(&mounts->references, 1) > 1)
        return;
    for (size_t i = 0; i < mounts->count; i++) {
        free(mounts->items[i].name);
        free(mounts->items[i].path);
    }
    buffer_clear(&mounts->declared);
    free(mounts);
}

const struct mount *mounts_find(const isolet_mounts *mounts, const char *path, const char **below)
{
    for (size_t i = 0; mounts && i < mounts->count; i++) {
        *below = path_below(mounts->items[i].name, path);
        if (*below)
            return &mounts->items[i];
    }
    return NULL;
}

/* ---- Reaching a file ---- */

/* Returns `result`, and keeps errno. */
static int close_after(int fd, int result)
{
    int error = errno;
    close(fd);
    errno = error;
    return result;
}

int mount_open_parent(const struct mount *mount, const char *below, bool makes_folders, const char **name)
{
    enum { DEPTH_MAX = 64 }; /* each question walks down from the top, and no limit can interrupt that */
    size_t depth = 0;
    for (const char *letter = below; *letter; letter++)
        depth += *letter == '/';
    errno = ENAMETOOLONG;
    int folder = depth < DEPTH_MAX ? open(mount->path, OPEN_BELOW | O_DIRECTORY) : -1;
    for (*name = below; folder >= 0;) {
        char part[FS_NAME_MAX + 1];
        size_t size = strcspn(*name, "/");
        if (!name_is_valid((isolet_bytes){*name, size})) {
            errno = ENOENT;
            return close_after(folder, -1);
        }
        if (!(*name)[size])
            break;
        *(char *)mempcpy(part, *name, size) = '\0';
        *name += size + 1;
        bool exists = !makes_folders || mkdirat(folder, part, 0777) == 0 || errno == EEXIST;
        folder = close_after(folder, exists ? openat(folder, part, OPEN_BELOW | O_DIRECTORY) : -1);
    }
    return folder;
}

/* It looks before it opens, since opening a device or a FIFO can act on it. */
int mount_open_file(int folder, const char *name, struct stat *status)
{
    if (fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) != 0)
        return -1;
    errno = ENOENT;
    int fd = S_ISREG(status->st_mode) ? openat(folder, name, OPEN_BELOW) : -1;
    if (fd < 0 || (fstat(fd, status) == 0 && S_ISREG(status->st_mode)))
        return fd;
    errno = ENOENT;
    return close_after(fd, -1);
}

static uint64_t nanoseconds(struct timespec time)
{
    return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t identity_of(const struct stat *status)
{
    return S_ISDIR(status->st_mode)
               ? 0
               : checksum_of((isolet_bytes){(const char *)&status->st_ino, sizeof status->st_ino}, 0) >> 32 |
                     1;
}

uint64_t mount_stamp(const struct stat *status)
{
    const uint64_t parts[] = {status->st_ino, (uint64_t)status->st_size, nanoseconds(status->st_mtim),
                              nanoseconds(status->st_ctim)};
    return S_ISDIR(status->st_mode) ? STAMP_FOLDER
                                    : checksum_of((isolet_bytes){(const char *)parts, sizeof parts}, 0) | 2;
}

/* The kernel's clock for files moves only once in a tick, which is at most this long. */
#define FILE_TICK (10 * MILLISECOND)

bool mount_await_stamp(const struct stat *status)
{
    uint64_t age = (uint64_t)time_read(CLOCK_REALTIME) - nanoseconds(status->st_ctim);
    if (!S_ISREG(status->st_mode) || age >= FILE_TICK)
        return false;
    struct timespec left = {.tv_nsec = FILE_TICK - (int64_t)age};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
    return true;
}

/* ---- Answers ---- */

/* Each of these appends what follows GUEST_OK, or returns false with errno set. */

/* FS_STREAM stands for all that a guest is not shown. */
static enum fs_type type_of(mode_t mode)
{
    return S_ISREG(mode) ? FS_REGULAR : S_ISDIR(mode) ? FS_FOLDER : S_ISLNK(mode) ? FS_SYMLINK : FS_STREAM;
}

/* A link that names a file of its own folder by the host's path is given the guest's. */
static void put_target(const struct mount *mount, const char *target, struct buffer *out)
{
    const char *below = path_below(mount->path, target);
    struct buffer text = BUFFER(FS_PATH_MAX);
    if (below)
        buffer_printf(&text, "%s%s%s%s", *mount->name == '/' ? "" : "/workspace/", mount->name,
                      *mount->name ? "/" : "", below);
    buffer_put_field(out, below && !text.status ? buffer_bytes(&text) : bytes_from(target));
    buffer_clear(&text);
}

static bool answer_look(const struct mount *mount, int folder, const char *name, struct buffer *out)
{
    struct stat status;
    char target[FS_PATH_MAX + 1] = "";
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        (!mount->is_read_only && mount_await_stamp(&status) &&
         fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0))
        return false;
    errno = ENOENT;
    if (type_of(status.st_mode) == FS_STREAM ||
        (S_ISLNK(status.st_mode) && readlinkat(folder, name, target, FS_PATH_MAX) <= 0))
        return false;
    host_file_put(&(struct host_file){type_of(status.st_mode), status.st_mode & 0777,
                                      S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0,
                                      nanoseconds(status.st_mtim), identity_of(&status),
                                      mount_stamp(&status)},
                  out);
    put_target(mount, target, out);
    return true;
}

static bool answer_read(int folder, const char *name, uint64_t identity, uint64_t block, struct buffer *out)
{
    struct stat status;
    int fd = mount_open_file(folder, name, &status);
    if (fd < 0)
        return false;
    size_t start = out->size;
    char *room = buffer_extend(out, HOST_BLOCK);
    errno = ESTALE;
    ssize_t size = room && identity_of(&status) == identity
                       ? pread(fd, room, HOST_BLOCK, (off_t)(block * HOST_BLOCK))
                       : -1;
    if (size >= 0)
        buffer_truncate(out, start + (size_t)size);
    return close_after(fd, size >= 0);
}

/* Appends each entry as its type in one byte, its name and a NUL. */
static bool read_entries(DIR *folder, int fd, struct buffer *entries, size_t *count)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno == 0;
        struct stat status = {.st_mode = DTTOIF(entry->d_type)};
        if (entry->d_type == DT_UNKNOWN)
            (void)fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
        if (type_of(status.st_mode) == FS_STREAM || name_is_dots(bytes_from(entry->d_name)))
            continue;
        errno = ENOSPC;
        if (++*count > FS_MIRRORED_MAX)
            return false;
        buffer_put(entries, &(char){(char)type_of(status.st_mode)}, 1);
        buffer_put(entries, entry->d_name, strlen(entry->d_name) + 1);
    }
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a + 1, *(const char *const *)b + 1);
}

static void put_entries(const struct buffer *entries, size_t count, struct buffer *out)
{
    const char **sorted = entries->status ? NULL : (const char **)malloc((count + 1) * sizeof *sorted);
    if (!sorted) {
        out->status = ISOLET_E_NOMEM;
        return;
    }
    for (size_t i = 0; i < count; i++)
        sorted[i] = i ? sorted[i - 1] + strlen(sorted[i - 1]) + 1 : entries->data;
    qsort((void *)sorted, count, sizeof *sorted, compare_entries);
    for (size_t i = 0; i < count; i++) {
        buffer_put_number(out, (uint8_t)*sorted[i]);
        buffer_put_field(out, bytes_from(sorted[i] + 1));
    }
    free((void *)sorted);
}

static bool answer_list(int parent, const char *name, struct buffer *out)
{
    int fd = openat(parent, name, OPEN_BELOW | O_DIRECTORY);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return fd >= 0 && close_after(fd, false);
    struct buffer entries = TRUSTED_BUFFER;
    size_t count = 0;
    bool is_whole = read_entries(folder, fd, &entries, &count);
    int error = errno;
    if (is_whole)
        put_entries(&entries, count, out);
    buffer_clear(&entries);
    closedir(folder);
    errno = error;
    return is_whole;
}

static bool answer(const isolet_mounts *mounts, struct reader *question, struct buffer *out)
{
    uint64_t kind = reader_number(question);
    const char *below = NULL, *name = NULL;
    const struct mount *mount = mounts_find(mounts, reader_string(question), &below);
    uint64_t identity = reader_number(question);
    uint64_t block = reader_number(question);
    errno = EACCES;
    if (!mount)
        return false;
    if (kind == ASK_LIST && !*below)
        return answer_list(AT_FDCWD, mount->path, out);
    int folder = mount_open_parent(mount, below, false, &name);
    return folder >= 0 &&
           close_after(folder, kind == ASK_LOOK   ? answer_look(mount, folder, name, out)
                               : kind == ASK_LIST ? answer_list(folder, name, out)
                                                  : answer_read(folder, name, identity, block, out));
}

static enum guest_error error_for_guest(int error)
{
    if (error == ENOENT || error == ENOTDIR || error == ELOOP)
        return GUEST_ENOENT;
    if (error == ENAMETOOLONG)
        return GUEST_ENAMETOOLONG;
    if (error == EACCES || error == EPERM)
        return GUEST_EACCES;
    return error == ESTALE ? GUEST_ESTALE : error == ENOSPC ? GUEST_ENOSPC : GUEST_EIO;
}

void mounts_answer(const isolet_mounts *mounts, isolet_bytes question, struct buffer *out)
{
    size_t start = out->size;
    buffer_put_number(out, GUEST_OK);
    if (answer(mounts, &(struct reader){question, false}, out) || out->status)
        return;
    enum guest_error error = error_for_guest(errno);
    buffer_truncate(out, start);
    buffer_put_number(out, error);
}
