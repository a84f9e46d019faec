/* Random calls go to WASI and to the host's own file system, and must have the same outcome in both. */
#include "wasi_checks.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SEEDS = 60, TURNS = 10, STEPS = 120, HANDLES = 5, SIZE_BOUND = 3 * CONTENT_BLOCK + 5, PATH_SIZE = 32 };

/* Paths start here and have at most three parts, and no link leads upwards, so none leaves the scratch
 * folder. */
#define START "1/2/3"

struct handle {
    int host, guest;
    bool is_folder, appends;
};

struct model {
    struct wasi_guest *guest;
    uint64_t random;
    struct handle start, handles[HANDLES];
    struct buffer log;
    unsigned successes;
};

struct path {
    struct handle from;
    char text[PATH_SIZE];
};

static uint32_t below(struct model *model, uint32_t bound)
{
    return random_below(&model->random, bound);
}

static struct handle *any_handle(struct model *model)
{
    return &model->handles[below(model, HANDLES)];
}

static void random_text(struct model *model, bool may_rise, char *text)
{
    static const char *const names[] = {"a", "a", "a", "b", "b", "b", "c", "c", "c", "ab", ".", ".."};
    static const uint32_t lengths[] = {1, 1, 1, 1, 2, 2, 2, 3};
    for (uint32_t left = lengths[below(model, COUNT_OF(lengths))]; left; left--) {
        text = stpcpy(text, names[below(model, COUNT_OF(names) - !may_rise)]);
        if (left > 1 || below(model, 12) == 0)
            text = stpcpy(text, below(model, 12) ? "/" : "//");
    }
}

static struct path random_path(struct model *model)
{
    struct path path = {.from = *any_handle(model)};
    bool from_start = !path.from.is_folder || below(model, 2);
    if (from_start)
        path.from = model->start;
    random_text(model, from_start, path.text);
    buffer_printf(&model->log, "%d:%s ", path.from.guest, path.text);
    return path;
}

#define HOST(path) (path).from.host, (path).text
#define GUEST(path) (path).from.guest, TEXT(model->guest, (path).text)

static uint32_t random_size(struct model *model)
{
    static const uint32_t bounds[] = {3, 100, SIZE_BOUND};
    uint32_t size = below(model, 4) ? below(model, bounds[below(model, 3)])
                                    : (1 + below(model, 2)) * CONTENT_BLOCK - 1 + below(model, 3);
    buffer_printf(&model->log, "%u ", size);
    return size;
}

static int guest_error_of(int error)
{
    static const int numbers[] = {
        [EBADF] = GUEST_EBADF,         [EBUSY] = GUEST_EBUSY,   [EEXIST] = GUEST_EEXIST,
        [EINVAL] = GUEST_EINVAL,       [EISDIR] = GUEST_EISDIR, [ELOOP] = GUEST_ELOOP,
        [ENOENT] = GUEST_ENOENT,       [EPERM] = GUEST_EPERM,   [ENOTDIR] = GUEST_ENOTDIR,
        [ENOTEMPTY] = GUEST_ENOTEMPTY,
    };
    return error < (int)COUNT_OF(numbers) && numbers[error] ? numbers[error] : -error;
}

static void agree(struct model *model, int64_t host, int64_t guest)
{
    if (host != guest)
        fail_msg("the host gave %jd and WASI %jd, at the end of: %.*s", (intmax_t)host, (intmax_t)guest,
                 (int)model->log.size, model->log.data);
}

/* Compares the outcomes, and says whether both succeeded. The guest's call leaves errno alone. */
static bool both(struct model *model, int64_t host, int guest_error)
{
    agree(model, host < 0 ? guest_error_of(errno) : 0, guest_error);
    model->successes += host >= 0;
    return host >= 0;
}

static void close_handle(struct model *model, struct handle *handle)
{
    both(model, close(handle->host), CALL(model->guest, fd_close, handle->guest));
    *handle = (struct handle){.host = -1, .guest = -1};
}

static void try_open(struct model *model)
{
    static const struct {
        int host;
        uint32_t how, rights, flags, no_follow;
    } ways[] = {
        {O_RDONLY, 0, READ_ONLY, 0, 0},
        {O_RDONLY | O_NOFOLLOW, 0, READ_ONLY, 0, 1},
        {O_RDONLY | O_DIRECTORY, OPEN_FOLDER, READ_ONLY, 0, 0},
        {O_RDONLY | O_DIRECTORY | O_NOFOLLOW, OPEN_FOLDER, READ_ONLY, 0, 1},
        {O_RDWR, 0, RIGHTS_ALL, 0, 0},
        {O_RDWR | O_TRUNC, OPEN_TRUNCATE, RIGHTS_ALL, 0, 0},
        {O_RDWR | O_CREAT, OPEN_CREATE, RIGHTS_ALL, 0, 0},
        {O_RDWR | O_CREAT | O_NOFOLLOW, OPEN_CREATE, RIGHTS_ALL, 0, 1},
        {O_RDWR | O_CREAT | O_EXCL, OPEN_CREATE | OPEN_EXCLUSIVE, RIGHTS_ALL, 0, 0},
        {O_WRONLY | O_CREAT | O_APPEND, OPEN_CREATE, RIGHTS_ALL & ~RIGHT_READ, FDFLAG_APPEND, 0},
    };
    uint32_t way = below(model, COUNT_OF(ways));
    buffer_printf(&model->log, "%u ", way);
    struct path path = random_path(model);
    int host = openat(HOST(path), ways[way].host, 0700);
    if (!both(model, host,
              CALL(model->guest, path_open, path.from.guest, !ways[way].no_follow,
                   TEXT(model->guest, path.text), ways[way].how, ways[way].rights, RIGHTS_ALL,
                   ways[way].flags, AT_RESULT)))
        return;
    struct stat status;
    assert_ok(fstat(host, &status));
    struct handle opened = {host, RESULT(model->guest, int), S_ISDIR(status.st_mode), ways[way].flags};
    struct handle *slot = any_handle(model);
    close_handle(model, slot);
    *slot = opened;
}

static void try_close(struct model *model)
{
    close_handle(model, any_handle(model));
}

static void try_make_folder(struct model *model)
{
    struct path path = random_path(model);
    int host = mkdirat(HOST(path), 0700);
    both(model, host, CALL(model->guest, path_create_directory, GUEST(path)));
}

static void try_remove_folder(struct model *model)
{
    struct path path = random_path(model);
    int host = unlinkat(HOST(path), AT_REMOVEDIR);
    both(model, host, CALL(model->guest, path_remove_directory, GUEST(path)));
}

static void try_unlink(struct model *model)
{
    struct path path = random_path(model);
    int host = unlinkat(HOST(path), 0);
    both(model, host, CALL(model->guest, path_unlink_file, GUEST(path)));
}

static void try_rename(struct model *model)
{
    struct path from = random_path(model), to = random_path(model);
    int host = renameat(HOST(from), HOST(to));
    int guest = CALL(model->guest, path_rename, GUEST(from), GUEST(to));
    /* Releases of Linux differ on which fault they name in a file's move onto "its folder/". */
    if (host < 0 && errno == ENOTEMPTY && guest == GUEST_ENOTDIR)
        return;
    both(model, host, guest);
}

static void try_link(struct model *model)
{
    struct path from = random_path(model), to = random_path(model);
    uint32_t follow = below(model, 2);
    int host = linkat(HOST(from), HOST(to), follow ? AT_SYMLINK_FOLLOW : 0);
    both(model, host,
         CALL(model->guest, path_link, from.from.guest, follow, TEXT(model->guest, from.text), GUEST(to)));
}

static void try_symlink(struct model *model)
{
    char target[PATH_SIZE];
    random_text(model, false, target);
    buffer_printf(&model->log, "%s ", target);
    struct path path = random_path(model);
    int host = symlinkat(target, HOST(path));
    both(model, host, CALL(model->guest, path_symlink, TEXT(model->guest, target), GUEST(path)));
}

static void agree_on_data(struct model *model, const char *data, ssize_t size)
{
    agree(model, size, RESULT(model->guest, uint32_t));
    agree(model, 0, memcmp(data, model->guest->memory + AT_DATA, (size_t)size));
}

static void try_readlink(struct model *model)
{
    struct path path = random_path(model);
    char target[4];
    ssize_t size = readlinkat(HOST(path), target, sizeof target);
    if (both(model, size, CALL(model->guest, path_readlink, GUEST(path), AT_DATA, sizeof target, AT_RESULT)))
        agree_on_data(model, target, size);
}

static void agree_on_stat(struct model *model, const struct stat *host)
{
    struct abi_filestat guest = RESULT(model->guest, struct abi_filestat);
    agree(model,
          S_ISDIR(host->st_mode)   ? FS_FOLDER
          : S_ISLNK(host->st_mode) ? FS_SYMLINK
                                   : FS_REGULAR,
          (int64_t)guest.type);
    if (S_ISDIR(host->st_mode))
        return;
    agree(model, host->st_size, (int64_t)guest.size);
    agree(model, (int64_t)host->st_nlink, (int64_t)guest.links);
}

static void try_stat(struct model *model)
{
    struct path path = random_path(model);
    uint32_t follow = below(model, 2);
    struct stat status;
    int host = fstatat(HOST(path), &status, follow ? 0 : AT_SYMLINK_NOFOLLOW);
    if (both(model, host,
             CALL(model->guest, path_filestat_get, path.from.guest, follow, TEXT(model->guest, path.text),
                  AT_RESULT)))
        agree_on_stat(model, &status);
}

static void try_stat_handle(struct model *model)
{
    struct handle *handle = any_handle(model);
    struct stat status;
    int host = fstat(handle->host, &status);
    if (both(model, host, CALL(model->guest, fd_filestat_get, handle->guest, AT_RESULT)))
        agree_on_stat(model, &status);
}

/* The data in two pieces. */
static uint32_t put_iovecs(struct model *model, uint32_t size)
{
    uint32_t first = below(model, size + 1);
    struct abi_iovec iovecs[] = {{AT_DATA, first}, {AT_DATA + first, size - first}};
    return wasi_guest_put(model->guest, iovecs, sizeof iovecs);
}

static void try_write(struct model *model)
{
    struct handle *handle = any_handle(model);
    uint32_t size = random_size(model), offset = random_size(model), iovecs = put_iovecs(model, size);
    char *data = model->guest->memory + AT_DATA;
    for (uint32_t i = 0, start = below(model, 251); i < size; i++)
        data[i] = (char)(1 + (start + i) % 251);
    /* Linux appends even with an offset, against POSIX. */
    bool positioned = below(model, 2) && !handle->appends;
    ssize_t host = positioned ? pwrite(handle->host, data, size, offset) : write(handle->host, data, size);
    if (both(model, host,
             positioned ? CALL(model->guest, fd_pwrite, handle->guest, iovecs, 2, offset, AT_RESULT)
                        : CALL(model->guest, fd_write, handle->guest, iovecs, 2, AT_RESULT)))
        agree(model, host, RESULT(model->guest, uint32_t));
}

static void try_read(struct model *model)
{
    static char data[SIZE_BOUND];
    struct handle *handle = any_handle(model);
    uint32_t size = random_size(model) | 1, offset = random_size(model), iovecs = put_iovecs(model, size);
    bool positioned = below(model, 2);
    ssize_t host = positioned ? pread(handle->host, data, size, offset) : read(handle->host, data, size);
    if (both(model, host,
             positioned ? CALL(model->guest, fd_pread, handle->guest, iovecs, 2, offset, AT_RESULT)
                        : CALL(model->guest, fd_read, handle->guest, iovecs, 2, AT_RESULT)))
        agree_on_data(model, data, host);
}

static void try_seek(struct model *model)
{
    struct handle *handle = any_handle(model);
    int64_t offset = (below(model, 3) ? 1 : -1) * (int64_t)random_size(model);
    int whence = (int)below(model, 3);
    if (handle->is_folder)
        return;
    off_t host = lseek(handle->host, offset, whence);
    if (both(model, host, CALL(model->guest, fd_seek, handle->guest, offset, whence, AT_RESULT)))
        agree(model, host, RESULT(model->guest, int64_t));
}

static void try_resize(struct model *model)
{
    struct handle *handle = any_handle(model);
    uint32_t size = random_size(model);
    int host = ftruncate(handle->host, size);
    both(model, host, CALL(model->guest, fd_filestat_set_size, handle->guest, size));
}

static void try_list(struct model *model)
{
    struct handle *handle = any_handle(model);
    struct dirent **entries = NULL;
    int count = handle->is_folder ? scandirat(handle->host, ".", &entries, NULL, NULL) : -1;
    if (count < 0)
        return;
    struct buffer names = BUFFER(SIZE_MAX);
    buffer_put(&names, " ", 1);
    assert_ok(wasi_guest_list(model->guest, handle->guest, 26 + below(model, 100), &names));
    size_t size = 1;
    for (int i = 0; i < count; i++) {
        char name[NAME_MAX + 3];
        size_t length = (size_t)snprintf(name, sizeof name, " %s ", entries[i]->d_name);
        agree(model, true, memmem(names.data, names.size, name, length) != NULL);
        size += length - 1;
        free(entries[i]);
    }
    agree(model, (int64_t)size, (int64_t)names.size);
    free((void *)entries);
    buffer_clear(&names);
}

static void step(struct model *model)
{
#define ROW(function)                                                                                        \
    {                                                                                                        \
        #function, function                                                                                  \
    }
    static const struct {
        const char *name;
        void (*run)(struct model *model);
    } steps[] = {
        ROW(try_open),          ROW(try_open),    ROW(try_open),     ROW(try_close),
        ROW(try_make_folder),   ROW(try_unlink),  ROW(try_unlink),   ROW(try_make_folder),
        ROW(try_remove_folder), ROW(try_rename),  ROW(try_rename),   ROW(try_rename),
        ROW(try_link),          ROW(try_symlink), ROW(try_readlink), ROW(try_stat),
        ROW(try_stat_handle),   ROW(try_write),   ROW(try_write),    ROW(try_read),
        ROW(try_seek),          ROW(try_resize),  ROW(try_list),
    };
    uint32_t which = below(model, COUNT_OF(steps));
    buffer_truncate(&model->log, 0);
    buffer_printf(&model->log, "%s ", steps[which].name);
    steps[which].run(model);
}

/* The copy keeps paths as names, since a change may turn a file into a folder. */
static void flatten(const char *path, char name[NAME_MAX])
{
    assert_true(snprintf(name, NAME_MAX, "%s", path) < NAME_MAX);
    for (char *slash = strchr(name, '/'); slash; slash = strchr(slash, '/'))
        *slash = '+';
}

/* Keeps a copy of the files as a caller would, from the changes alone. Returns how many more it now has. */
static int apply_changes(struct model *model, int to)
{
    struct buffer changes = BUFFER(SIZE_MAX);
    int added = 0;
    assert_ok(wasi_changes(model->guest->isolate.wasi, &changes));
    for (struct reader reader = {buffer_bytes(&changes), false}; reader.rest.size;) {
        char name[NAME_MAX];
        flatten(reader_string(&reader), name);
        bool existed = unlinkat(to, name, 0) == 0;
        added -= existed;
        if (!reader_number(&reader)) {
            assert_true(existed);
            continue;
        }
        isolet_bytes content = reader_field(&reader);
        int file = openat(to, name, O_WRONLY | O_CREAT, 0600);
        assert_int_equal(write(file, content.data, content.size), content.size);
        close(file);
        added++;
    }
    buffer_clear(&changes);
    return added;
}

static void read_whole(int folder, const char *path, struct buffer *out)
{
    struct stat status;
    int file = openat(folder, path, O_RDONLY);
    assert_ok(fstat(file, &status));
    assert_int_equal(read(file, buffer_extend(out, (size_t)status.st_size), (size_t)status.st_size),
                     status.st_size);
    close(file);
}

static struct {
    size_t root_size;
    int copy, count;
} comparison;

static int compare_with_copy(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)type, (void)walk;
    if (!S_ISREG(status->st_mode))
        return 0;
    char name[NAME_MAX];
    struct buffer real = BUFFER(SIZE_MAX), copied = BUFFER(SIZE_MAX);
    flatten(path + comparison.root_size + 1, name);
    read_whole(AT_FDCWD, path, &real);
    read_whole(comparison.copy, name, &copied);
    assert_true(bytes_equal(buffer_bytes(&real), buffer_bytes(&copied)));
    buffer_clear(&real);
    buffer_clear(&copied);
    comparison.count++;
    return 0;
}

static struct handle open_start(struct wasi_guest *guest, const char *root)
{
    int top = open(root, O_RDONLY);
    for (size_t size = 1; size < sizeof START; size += 2) {
        char path[sizeof START] = "";
        memcpy(path, START, size);
        assert_ok(mkdirat(top, path, 0700));
        assert_ok(MAKE_FOLDER(guest, path));
    }
    struct handle start = {openat(top, START, O_RDONLY),
                           wasi_guest_open(guest, FD_WORKSPACE, START, 0, READ_ONLY), true, false};
    close(top);
    return start;
}

static void run_seed(uint64_t seed)
{
    char *root = scratch_new(), *copy = scratch_new();
    struct model model = {.guest = wasi_guest_new((struct wasi_setup){0}, 1 << 20, 1 << 30),
                          .random = seed,
                          .log = BUFFER(SIZE_MAX)};
    model.start = open_start(model.guest, root);
    for (size_t i = 0; i < HANDLES; i++)
        model.handles[i] = (struct handle){.host = -1, .guest = -1};
    comparison.root_size = strlen(root);
    comparison.copy = open(copy, O_RDONLY);
    for (int turn = 0, copied = 0; turn < TURNS; turn++) {
        for (int i = 0; i < STEPS; i++)
            step(&model);
        copied += apply_changes(&model, comparison.copy);
        comparison.count = 0;
        assert_ok(nftw(root, compare_with_copy, 16, FTW_PHYS));
        assert_int_equal(comparison.count, copied);
        if (below(&model, 2))
            wasi_guest_reload(model.guest);
        wasi_guest_begin_turn(model.guest, NULL, 0);
    }
    assert_true(model.successes > TURNS * STEPS / 20);
    for (size_t i = 0; i < HANDLES; i++)
        close_handle(&model, &model.handles[i]);
    close_handle(&model, &model.start);
    close(comparison.copy);
    buffer_clear(&model.log);
    wasi_guest_free(model.guest);
    scratch_free(root);
    scratch_free(copy);
}

static void calls_and_changes_agree_with_the_host(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        run_seed(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(calls_and_changes_agree_with_the_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
