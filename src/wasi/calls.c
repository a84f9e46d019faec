/* The calls of WASI preview 1. Each is a function that checks the guest's arguments, does its work on the
 * descriptors or the file system, and returns an error number. U32(n) and U64(n) are its arguments. To add a
 * call, write its function and give it a row in the table at the end. */
#include "base/base.h"
#include "wasi/state.h"

#define WASI_CALL(name)                                                                                      \
    static int32_t name(struct isolate *isolate __attribute__((unused)),                                     \
                        const wasmtime_val_raw_t *arguments __attribute__((unused)))
#define U32(index) ((uint32_t)arguments[index].i32)
#define U64(index) ((uint64_t)arguments[index].i64)

static enum guest_error guest_put(struct isolate *isolate, uint32_t pointer, const void *data, size_t size)
{
    return isolate_write(isolate, pointer, data, size) ? GUEST_OK : GUEST_EFAULT;
}

static enum guest_error guest_put_u32(struct isolate *isolate, uint32_t pointer, uint64_t number)
{
    return guest_put(isolate, pointer, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

static enum guest_error guest_put_u64(struct isolate *isolate, uint32_t pointer, uint64_t number)
{
    return guest_put(isolate, pointer, &number, sizeof number);
}

/* Checks where a result will go before the call acts, so that a call which cannot report does nothing. */
static enum guest_error guest_check(struct isolate *isolate, uint32_t pointer, uint64_t size)
{
    return isolate_holds(isolate, pointer, size) ? GUEST_OK : GUEST_EFAULT;
}

static int64_t stamp_now(struct isolate *isolate)
{
    return isolate->wasi->setup.host->clock(isolate, WASI_CLOCK_FILES);
}

/* ---- Descriptors ---- */

WASI_CALL(fd_advise)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_ADVISE, &descriptor));
    return U64(1) > INT64_MAX || U64(2) > INT64_MAX || U32(3) > ADVICE_LAST ? GUEST_EINVAL : GUEST_OK;
}

WASI_CALL(fd_allocate)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_ALLOCATE, &descriptor));
    if (U64(1) > INT64_MAX || U64(2) > INT64_MAX)
        return GUEST_EINVAL;
    if (descriptor->type != FS_REGULAR)
        return GUEST_ENODEV;
    struct fs *fs = &isolate->wasi->fs;
    uint64_t end = U64(1) + U64(2);
    return end > fs_stat(fs, descriptor->file).size ? fs_resize(fs, descriptor->file, end, stamp_now(isolate))
                                                    : GUEST_OK;
}

WASI_CALL(fd_close)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &descriptor));
    descriptor_close(isolate->wasi, descriptor);
    return GUEST_OK;
}

WASI_CALL(fd_datasync)
{
    struct wasi_descriptor *descriptor = NULL;
    return descriptor_get(isolate->wasi, U32(0), RIGHT_DATASYNC, &descriptor);
}

WASI_CALL(fd_sync)
{
    struct wasi_descriptor *descriptor = NULL;
    return descriptor_get(isolate->wasi, U32(0), RIGHT_SYNC, &descriptor);
}

WASI_CALL(fd_fdstat_get)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &descriptor));
    struct abi_fdstat stat = {descriptor->type, descriptor->flags, 0, descriptor->rights,
                              descriptor->inheriting};
    return guest_put(isolate, U32(1), &stat, sizeof stat);
}

WASI_CALL(fd_fdstat_set_flags)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_SET_FLAGS, &descriptor));
    if (U32(1) > FDFLAGS_ALL)
        return GUEST_EINVAL;
    descriptor->flags = (uint16_t)U32(1);
    return GUEST_OK;
}

WASI_CALL(fd_fdstat_set_rights)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &descriptor));
    if ((U64(1) & ~(uint64_t)descriptor->rights) || (U64(2) & ~(uint64_t)descriptor->inheriting))
        return GUEST_ENOTCAPABLE;
    descriptor->rights = (uint32_t)U64(1);
    descriptor->inheriting = (uint32_t)U64(2);
    return GUEST_OK;
}

static enum guest_error put_file_stat(struct isolate *isolate, struct file file, uint32_t pointer)
{
    struct fs_stat stat = fs_stat(&isolate->wasi->fs, file);
    /* As for a file that stdin was redirected from. Programs ask for that many bytes to read it all. */
    if (file.fixed == FS_STDIN)
        stat.size = isolate->wasi->own_input.size;
    struct abi_filestat out = {stat.device, stat.number,         stat.type,           stat.links,
                               stat.size,   stat.times.accessed, stat.times.modified, stat.times.changed};
    return guest_put(isolate, pointer, &out, sizeof out);
}

WASI_CALL(fd_filestat_get)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_STAT, &descriptor));
    return put_file_stat(isolate, descriptor->file, U32(1));
}

WASI_CALL(fd_filestat_set_size)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_SET_SIZE, &descriptor));
    if (descriptor->type != FS_REGULAR || U64(1) > INT64_MAX)
        return GUEST_EINVAL;
    return fs_resize(&isolate->wasi->fs, descriptor->file, U64(1), stamp_now(isolate));
}

/* `times` is three arguments: accessed, modified and flags. */
static enum guest_error set_file_times(struct isolate *isolate, struct file file,
                                       const wasmtime_val_raw_t *times)
{
    uint32_t flags = (uint32_t)times[2].i32;
    if (flags > SET_ALL || ((flags & SET_ACCESSED) && (flags & SET_ACCESSED_NOW)) ||
        ((flags & SET_MODIFIED) && (flags & SET_MODIFIED_NOW)))
        return GUEST_EINVAL;
    if (flags == 0)
        return GUEST_OK;
    CHECK(fs_check_writable(&isolate->wasi->fs, file));
    struct fs_times set = fs_stat(&isolate->wasi->fs, file).times;
    int64_t now = stamp_now(isolate);
    /* A file's own stamps can be a little ahead of the clock, and touching it must not turn them back. */
    uint64_t latest = (uint64_t)now > set.changed ? (uint64_t)now : set.changed;
    if (flags & (SET_ACCESSED | SET_ACCESSED_NOW))
        set.accessed = flags & SET_ACCESSED ? (uint64_t)times[0].i64 : latest;
    if (flags & (SET_MODIFIED | SET_MODIFIED_NOW))
        set.modified = flags & SET_MODIFIED ? (uint64_t)times[1].i64 : latest;
    return fs_set_times(file, set.accessed, set.modified, now);
}

WASI_CALL(fd_filestat_set_times)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_SET_TIMES, &descriptor));
    return set_file_times(isolate, descriptor->file, arguments + 1);
}

static enum guest_error get_preopen_name(struct wasi *wasi, uint32_t number, isolet_bytes *name)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(wasi, number, 0, &descriptor));
    *name = preopen_name(descriptor->preopen);
    return name->size ? GUEST_OK : GUEST_EBADF;
}

WASI_CALL(fd_prestat_get)
{
    isolet_bytes name;
    CHECK(get_preopen_name(isolate->wasi, U32(0), &name));
    struct abi_prestat prestat = {.name_size = (uint32_t)name.size};
    return guest_put(isolate, U32(1), &prestat, sizeof prestat);
}

WASI_CALL(fd_prestat_dir_name)
{
    isolet_bytes name;
    CHECK(get_preopen_name(isolate->wasi, U32(0), &name));
    return U32(2) < name.size ? GUEST_ENAMETOOLONG : guest_put(isolate, U32(1), name.data, name.size);
}

WASI_CALL(fd_renumber)
{
    struct wasi_descriptor *from = NULL, *to = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &from));
    CHECK(descriptor_get(isolate->wasi, U32(1), 0, &to));
    if (from != to) {
        descriptor_close(isolate->wasi, to);
        *to = *from;
        *from = (struct wasi_descriptor){0};
    }
    return GUEST_OK;
}

WASI_CALL(fd_seek)
{
    struct wasi_descriptor *descriptor = NULL;
    uint32_t whence = U32(2);
    bool only_tells = whence == WHENCE_CURRENT && U64(1) == 0;
    CHECK(descriptor_get(isolate->wasi, U32(0), only_tells ? RIGHT_TELL : RIGHT_SEEK, &descriptor));
    uint64_t offset = U64(1); /* a position before 0 wraps, to above the largest */
    if (whence == WHENCE_CURRENT)
        offset += descriptor->offset;
    if (whence == WHENCE_END)
        offset += fs_stat(&isolate->wasi->fs, descriptor->file).size;
    if (descriptor->type == FS_DEVICE)
        offset = 0;
    if (whence > WHENCE_END || offset > INT64_MAX)
        return GUEST_EINVAL;
    CHECK(guest_put_u64(isolate, U32(3), offset));
    descriptor->offset = offset;
    return GUEST_OK;
}

WASI_CALL(fd_tell)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_TELL, &descriptor));
    return guest_put_u64(isolate, U32(1), descriptor->offset);
}

WASI_CALL(refuse_socket)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &descriptor));
    return GUEST_ENOTSOCK;
}

/* ---- Reading, writing and listing ---- */

enum {
    IOVECS_MAX = 1024,              /* the guest's IOV_MAX */
    RANDOM_TRANSFER_MAX = 64 << 10, /* random bytes take far longer than a copy */
};

struct transfer {
    struct isolate *isolate;
    struct wasi_descriptor *descriptor;
    uint64_t offset;
    /* Moves one piece, and sets `size` to how much of it. */
    enum guest_error (*move)(const struct transfer *transfer, uint32_t pointer, size_t *size);
};

static size_t read_stdin(struct wasi *wasi, char *data, size_t size)
{
    size = size_min(size, wasi->setup.input.size - wasi->input_offset);
    if (size)
        memcpy(data, wasi->setup.input.data + wasi->input_offset, size);
    wasi->input_offset += size;
    return size;
}

static enum guest_error fill_piece(const struct transfer *transfer, char *data, size_t *size)
{
    struct wasi *wasi = transfer->isolate->wasi;
    struct file file = transfer->descriptor->file;
    if (file_is_mirrored(file))
        return fs_read_host(&wasi->fs, file, transfer->offset, data, size);
    if (file.fixed == FS_STDIN)
        *size = read_stdin(wasi, data, *size);
    else if (file.fixed == FS_ZERO)
        memset(data, 0, *size);
    else if (file.fixed == FS_RANDOM)
        wasi->setup.host->random(transfer->isolate, data, *size);
    else
        *size = fs_read(&wasi->fs, file, transfer->offset, data, *size);
    return GUEST_OK;
}

static enum guest_error read_piece(const struct transfer *transfer, uint32_t pointer, size_t *size)
{
    char *room = isolate_room(transfer->isolate, pointer, *size);
    CHECK(room ? fill_piece(transfer, room, size) : GUEST_EFAULT);
    return guest_put(transfer->isolate, pointer, room, *size);
}

static enum guest_error write_piece(const struct transfer *transfer, uint32_t pointer, size_t *size)
{
    struct isolate *isolate = transfer->isolate;
    struct file file = transfer->descriptor->file;
    isolet_bytes bytes = {isolate_read(isolate, pointer, *size), *size};
    if (!bytes.data)
        return GUEST_EFAULT;
    if (transfer->descriptor->type == FS_REGULAR)
        return fs_write(&isolate->wasi->fs, file, transfer->offset, bytes, stamp_now(isolate), size);
    if (transfer->descriptor->type == FS_STREAM)
        isolate->wasi->setup.host->write(isolate, file.fixed == FS_STDOUT ? ISOLET_STDOUT : ISOLET_STDERR,
                                         bytes);
    return GUEST_OK;
}

/* A read can overwrite the list, so each piece is checked again when its turn comes. */
static enum guest_error piece_at(struct isolate *isolate, const char *iovecs, uint32_t index,
                                 struct abi_iovec *piece)
{
    memcpy(piece, iovecs + index * sizeof *piece, sizeof *piece);
    return guest_check(isolate, piece->size ? piece->pointer : 0, piece->size);
}

static enum guest_error get_iovecs(struct isolate *isolate, uint32_t pointer, uint32_t count,
                                   const char **out)
{
    if (count > IOVECS_MAX)
        return GUEST_EINVAL;
    *out = isolate_read(isolate, pointer, (uint64_t)count * sizeof(struct abi_iovec));
    if (!*out)
        return GUEST_EFAULT;
    struct abi_iovec piece;
    for (uint32_t i = 0; i < count; i++)
        CHECK(piece_at(isolate, *out, i, &piece));
    return GUEST_OK;
}

/* An error after the first byte only cuts the transfer short; the guest's next call meets it again. */
static enum guest_error run_transfer(struct transfer *transfer, uint32_t pointer, uint32_t count,
                                     uint32_t result)
{
    const char *iovecs = NULL;
    CHECK(get_iovecs(transfer->isolate, pointer, count, &iovecs));
    CHECK(guest_check(transfer->isolate, result, sizeof(uint32_t)));
    if (transfer->offset > INT64_MAX)
        return GUEST_EINVAL;
    size_t total = 0,
           most = transfer->descriptor->file.fixed == FS_RANDOM ? RANDOM_TRANSFER_MAX : TRANSFER_MAX;
    for (uint32_t i = 0; i < count && total < most; i++) {
        struct abi_iovec piece;
        enum guest_error error = piece_at(transfer->isolate, iovecs, i, &piece);
        if (piece.size == 0)
            continue;
        size_t size = size_min(piece.size, most - total);
        error = error ?: transfer->move(transfer, piece.pointer, &size);
        if (error && total == 0)
            return error;
        if (error)
            break;
        total += size;
        if (transfer->descriptor->type == FS_REGULAR)
            transfer->offset += size;
        if (size < piece.size)
            break;
    }
    return guest_put_u32(transfer->isolate, result, total);
}

WASI_CALL(fd_read)
{
    struct transfer transfer = {.isolate = isolate, .move = read_piece};
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_READ, &transfer.descriptor));
    transfer.offset = transfer.descriptor->offset;
    CHECK(run_transfer(&transfer, U32(1), U32(2), U32(3)));
    transfer.descriptor->offset = transfer.offset;
    return GUEST_OK;
}

WASI_CALL(fd_write)
{
    struct transfer transfer = {.isolate = isolate, .move = write_piece};
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_WRITE, &transfer.descriptor));
    struct wasi_descriptor *descriptor = transfer.descriptor;
    uint64_t start = descriptor->flags & FDFLAG_APPEND ? fs_stat(&isolate->wasi->fs, descriptor->file).size
                                                       : descriptor->offset;
    transfer.offset = start;
    CHECK(run_transfer(&transfer, U32(1), U32(2), U32(3)));
    if (transfer.offset != start)
        descriptor->offset = transfer.offset;
    return GUEST_OK;
}

WASI_CALL(fd_pread)
{
    struct transfer transfer = {.isolate = isolate, .offset = U64(3), .move = read_piece};
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_READ | RIGHT_SEEK, &transfer.descriptor));
    return run_transfer(&transfer, U32(1), U32(2), U32(4));
}

WASI_CALL(fd_pwrite)
{
    struct transfer transfer = {.isolate = isolate, .offset = U64(3), .move = write_piece};
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_WRITE | RIGHT_SEEK, &transfer.descriptor));
    return run_transfer(&transfer, U32(1), U32(2), U32(4));
}

static size_t put_what_fits(char *room, size_t left, const void *data, size_t size)
{
    size = size_min(size, left);
    memcpy(room, data, size);
    return size;
}

/* The last entry is cut off where the buffer ends, since a buffer that is not full means the end of the
 * folder. */
WASI_CALL(fd_readdir)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_READDIR, &descriptor));
    size_t capacity = U32(2), used = 0;
    char *room = isolate_room(isolate, U32(1), capacity);
    if (!room)
        return GUEST_EFAULT;
    struct fs *fs = &isolate->wasi->fs;
    struct fs_listed listed;
    if (U64(3) == 0)
        CHECK(fs_prepare_list(fs, descriptor->file));
    for (uint64_t cookie = U64(3); used < capacity && fs_list(fs, descriptor->file, &cookie, &listed);) {
        struct fs_stat stat = fs_stat(fs, listed.file);
        struct abi_dirent entry = {cookie, stat.number, (uint32_t)listed.name.size, stat.type};
        used += put_what_fits(room + used, capacity - used, &entry, sizeof entry);
        used += put_what_fits(room + used, capacity - used, listed.name.data, listed.name.size);
    }
    CHECK(guest_put(isolate, U32(1), room, used));
    return guest_put_u32(isolate, U32(4), used);
}

/* ---- Paths ---- */

/* The whole tree is the guest's own, so a path may leave its folder through "..". It may be absolute too,
 * unless the set-up says `relative_only`. */

/* `text` is two arguments: a pointer and a size. */
static enum guest_error get_path(struct isolate *isolate, const wasmtime_val_raw_t *text, isolet_bytes *out)
{
    uint32_t size = (uint32_t)text[1].i32, pointer = size ? (uint32_t)text[0].i32 : 0;
    CHECK(guest_check(isolate, pointer, size));
    out->size = size_min(size, FS_PATH_MAX + 1); /* which is too long already */
    out->data = isolate_read(isolate, pointer, out->size);
    if (!out->data)
        return GUEST_EFAULT;
    return isolate->wasi->setup.relative_only && out->size && *out->data == '/' ? GUEST_EPERM : GUEST_OK;
}

static enum guest_error get_place(struct isolate *isolate, uint32_t folder, uint32_t rights,
                                  const wasmtime_val_raw_t *text, enum fs_follow follow, struct fs_place *out)
{
    struct wasi_descriptor *descriptor = NULL;
    isolet_bytes path;
    CHECK(descriptor_get(isolate->wasi, folder, rights, &descriptor));
    CHECK(get_path(isolate, text, &path));
    if (path.size <= FS_PATH_MAX && !utf8_is_valid(path))
        return GUEST_EILSEQ;
    return fs_resolve(&isolate->wasi->fs, descriptor->file, path, follow, out);
}

/* For a call on a name. Its arguments are a descriptor and a path. */
static enum guest_error get_name(struct isolate *isolate, const wasmtime_val_raw_t *arguments,
                                 uint32_t rights, struct fs_place *out)
{
    return get_place(isolate, U32(0), rights, arguments + 1, FS_FOLLOW_NEVER, out);
}

static enum fs_follow follow_of(uint32_t lookup)
{
    return lookup & LOOKUP_FOLLOW ? FS_FOLLOW : FS_FOLLOW_IF_SLASH;
}

/* For a call on a file that exists. Its arguments are a descriptor, look-up flags and a path. */
static enum guest_error get_file(struct isolate *isolate, const wasmtime_val_raw_t *arguments,
                                 uint32_t rights, struct file *out)
{
    if (U32(1) > LOOKUP_FOLLOW)
        return GUEST_EINVAL;
    struct fs_place place;
    CHECK(get_place(isolate, U32(0), rights, arguments + 2, follow_of(U32(1)), &place));
    *out = place.file;
    return fs_check_exists(&isolate->wasi->fs, &place);
}

WASI_CALL(path_create_directory)
{
    struct fs_place place;
    CHECK(get_name(isolate, arguments, RIGHT_PATH_CREATE_FOLDER, &place));
    return fs_create(&isolate->wasi->fs, &place, FS_FOLDER, LITERAL(""), stamp_now(isolate));
}

WASI_CALL(path_filestat_get)
{
    struct file file;
    CHECK(get_file(isolate, arguments, RIGHT_PATH_STAT, &file));
    return put_file_stat(isolate, file, U32(4));
}

WASI_CALL(path_filestat_set_times)
{
    struct file file;
    CHECK(get_file(isolate, arguments, RIGHT_PATH_SET_TIMES, &file));
    return set_file_times(isolate, file, arguments + 4);
}

WASI_CALL(path_link)
{
    struct file file;
    struct fs_place to;
    CHECK(get_file(isolate, arguments, RIGHT_PATH_LINK_SOURCE, &file));
    CHECK(get_name(isolate, arguments + 4, RIGHT_PATH_LINK_TARGET, &to));
    return fs_link(&isolate->wasi->fs, file, &to, stamp_now(isolate));
}

WASI_CALL(path_readlink)
{
    struct fs *fs = &isolate->wasi->fs;
    struct fs_place place;
    CHECK(get_place(isolate, U32(0), RIGHT_PATH_READLINK, arguments + 1, FS_FOLLOW_IF_SLASH, &place));
    CHECK(fs_check_exists(fs, &place));
    if (fs_type(fs, place.file) != FS_SYMLINK)
        return GUEST_EINVAL;
    char target[FS_PATH_MAX];
    size_t size = fs_read(fs, place.file, 0, target, size_min(U32(4), sizeof target));
    CHECK(guest_check(isolate, U32(3), U32(4)) ?: guest_put(isolate, U32(3), target, size));
    return guest_put_u32(isolate, U32(5), size);
}

WASI_CALL(path_remove_directory)
{
    struct fs_place place;
    CHECK(get_name(isolate, arguments, RIGHT_PATH_REMOVE_FOLDER, &place));
    return fs_remove_folder(&isolate->wasi->fs, &place, stamp_now(isolate));
}

WASI_CALL(path_rename)
{
    struct fs_place from, to;
    CHECK(get_name(isolate, arguments, RIGHT_PATH_RENAME_SOURCE, &from));
    CHECK(get_name(isolate, arguments + 3, RIGHT_PATH_RENAME_TARGET, &to));
    return fs_rename(&isolate->wasi->fs, &from, &to, stamp_now(isolate));
}

WASI_CALL(path_symlink)
{
    isolet_bytes target;
    struct fs_place place;
    CHECK(get_path(isolate, arguments, &target));
    CHECK(get_name(isolate, arguments + 2, RIGHT_PATH_SYMLINK, &place));
    return fs_create(&isolate->wasi->fs, &place, FS_SYMLINK, target, stamp_now(isolate));
}

WASI_CALL(path_unlink_file)
{
    struct fs_place place;
    CHECK(get_name(isolate, arguments, RIGHT_PATH_UNLINK, &place));
    return fs_unlink(&isolate->wasi->fs, &place, stamp_now(isolate));
}

static enum guest_error open_existing(struct isolate *isolate, const struct fs_place *place, uint32_t how,
                                      uint32_t rights)
{
    struct fs *fs = &isolate->wasi->fs;
    CHECK(fs_check_exists(fs, place));
    enum fs_type type = fs_type(fs, place->file);
    bool writes = (rights & RIGHT_WRITE) || (how & OPEN_TRUNCATE);
    if ((how & OPEN_CREATE) && (how & OPEN_EXCLUSIVE))
        return GUEST_EEXIST;
    if (type == FS_FOLDER)
        return writes || (how & OPEN_CREATE) ? GUEST_EISDIR : GUEST_OK;
    if (how & OPEN_FOLDER)
        return GUEST_ENOTDIR;
    if (type == FS_SYMLINK)
        return GUEST_ELOOP;
    if (type == FS_REGULAR && writes)
        CHECK(fs_check_writable(fs, place->file));
    return type == FS_REGULAR && (how & OPEN_TRUNCATE) ? fs_resize(fs, place->file, 0, stamp_now(isolate))
                                                       : GUEST_OK;
}

static enum guest_error open_or_create(struct isolate *isolate, struct fs_place *place, uint32_t how,
                                       uint32_t rights)
{
    if ((how & OPEN_CREATE) && place->has_slash && !name_is_dots(place->name))
        return GUEST_EISDIR;
    if ((how & OPEN_CREATE) && !file_exists(place->file))
        return fs_create(&isolate->wasi->fs, place, FS_REGULAR, LITERAL(""), stamp_now(isolate));
    return open_existing(isolate, place, how, rights);
}

WASI_CALL(path_open)
{
    struct wasi *wasi = isolate->wasi;
    uint32_t lookup = U32(1), how = U32(4), rights = (uint32_t)U64(5), flags = U32(7), number = 0;
    bool creates = how & OPEN_CREATE;
    if (lookup > LOOKUP_FOLLOW || how > OPEN_ALL || flags > FDFLAGS_ALL || (creates && (how & OPEN_FOLDER)))
        return GUEST_EINVAL;
    uint32_t needed = RIGHT_PATH_OPEN | (creates ? RIGHT_PATH_CREATE_FILE : 0) |
                      (how & OPEN_TRUNCATE ? RIGHT_PATH_SET_SIZE : 0);
    enum fs_follow follow = follow_of(lookup);
    if (creates)
        follow = lookup && !(how & OPEN_EXCLUSIVE) ? FS_FOLLOW_UNLESS_SLASH : FS_FOLLOW_NEVER;
    struct fs_place place;
    CHECK(get_place(isolate, U32(0), needed, arguments + 2, follow, &place));
    uint32_t allowed = wasi->descriptors[U32(0)].inheriting;
    if (rights & ~allowed & (RIGHT_READ | RIGHT_WRITE))
        return GUEST_ENOTCAPABLE;
    CHECK(guest_check(isolate, U32(8), sizeof number));
    CHECK(descriptor_reserve(wasi, &number));
    CHECK(open_or_create(isolate, &place, how, rights));
    /* Go and Zig ask too little for a folder to open files in it, since common engines ignore rights. */
    if (rights & RIGHT_PATH_CREATE_FILE)
        rights |= RIGHT_PATH_SET_SIZE;
    uint32_t inheriting = (uint32_t)U64(6) | RIGHTS_FILE | RIGHT_PATH_SET_SIZE;
    descriptor_open(wasi, number, place.file, rights & allowed, inheriting & allowed)->flags =
        (uint16_t)flags;
    return guest_put_u32(isolate, U32(8), number);
}

/* ---- Arguments, the environment, randomness and exit ---- */

static size_t count_strings(isolet_bytes strings)
{
    size_t count = 0;
    for (size_t i = 0; i < strings.size; i++)
        count += strings.data[i] == '\0';
    return count;
}

static enum guest_error put_sizes(struct isolate *isolate, isolet_bytes strings, uint32_t count,
                                  uint32_t size)
{
    CHECK(guest_put_u32(isolate, count, count_strings(strings)));
    return guest_put_u32(isolate, size, strings.size);
}

static enum guest_error put_string_table(struct isolate *isolate, isolet_bytes strings, uint32_t table,
                                         uint32_t text)
{
    if (strings.size == 0)
        return GUEST_OK;
    CHECK(guest_check(isolate, table, count_strings(strings) * sizeof text));
    CHECK(guest_put(isolate, text, strings.data, strings.size));
    for (uint32_t i = 0, start = text; i < strings.size; i++) {
        if (strings.data[i] != '\0')
            continue;
        CHECK(guest_put_u32(isolate, table, start));
        table += sizeof start;
        start = text + i + 1;
    }
    return GUEST_OK;
}

WASI_CALL(args_get)
{
    return put_string_table(isolate, isolate->wasi->setup.args, U32(0), U32(1));
}

WASI_CALL(args_sizes_get)
{
    return put_sizes(isolate, isolate->wasi->setup.args, U32(0), U32(1));
}

WASI_CALL(environ_get)
{
    return put_string_table(isolate, isolate->wasi->setup.env, U32(0), U32(1));
}

WASI_CALL(environ_sizes_get)
{
    return put_sizes(isolate, isolate->wasi->setup.env, U32(0), U32(1));
}

WASI_CALL(proc_exit)
{
    isolate->wasi->setup.host->exit(isolate, U32(0));
    isolate_abort(isolate);
    return GUEST_OK;
}

WASI_CALL(proc_raise)
{
    return GUEST_ENOSYS;
}

/* It cannot give fewer bytes than were asked for, so it refuses too many, as getentropy does. */
WASI_CALL(random_get)
{
    if (U32(1) == 0)
        return GUEST_OK;
    CHECK(guest_check(isolate, U32(0), U32(1)));
    void *room = U32(1) > TRANSFER_MAX ? NULL : isolate_room(isolate, U32(0), U32(1));
    if (!room)
        return GUEST_EIO;
    isolate->wasi->setup.host->random(isolate, room, U32(1));
    return isolate->aborted ? GUEST_OK : guest_put(isolate, U32(0), room, U32(1));
}

WASI_CALL(yield)
{
    return GUEST_OK;
}

/* ---- Clocks and waiting ---- */

enum { RESOLUTION = 1000, SUBSCRIPTIONS_MAX = 4 * DESCRIPTORS_MAX };

static const enum wasi_clock clocks[] = {
    [CLOCK_ID_REAL] = WASI_CLOCK_REAL,
    [CLOCK_ID_MONOTONIC] = WASI_CLOCK_MONOTONIC,
    [CLOCK_ID_PROCESS] = WASI_CLOCK_CPU,
    [CLOCK_ID_THREAD] = WASI_CLOCK_CPU,
};

static int64_t read_clock(struct isolate *isolate, uint32_t id)
{
    return isolate->wasi->setup.host->clock(isolate, clocks[id]);
}

WASI_CALL(clock_res_get)
{
    return U32(0) < COUNT_OF(clocks) ? guest_put_u64(isolate, U32(1), RESOLUTION) : GUEST_EINVAL;
}

WASI_CALL(clock_time_get)
{
    if (U32(0) >= COUNT_OF(clocks))
        return GUEST_EINVAL;
    return guest_put_u64(isolate, U32(2), (uint64_t)read_clock(isolate, U32(0)));
}

/* One call sees one reading of each clock that it needs. */
struct clock_readings {
    struct isolate *isolate;
    int64_t now[2];
    bool is_read[2];
};

static int64_t clock_reading(struct clock_readings *readings, uint32_t id)
{
    if (!readings->is_read[id])
        readings->now[id] = read_clock(readings->isolate, id);
    readings->is_read[id] = true;
    return readings->now[id];
}

static enum guest_error check_clock(struct clock_readings *readings,
                                    const struct abi_subscription *subscription, int64_t *delay)
{
    if (subscription->id >= COUNT_OF(clocks) || subscription->flags > SUBSCRIPTION_ABSOLUTE)
        return GUEST_EINVAL;
    if (subscription->id > CLOCK_ID_MONOTONIC)
        return GUEST_ENOTSUP;
    uint64_t start = subscription->flags ? (uint64_t)clock_reading(readings, subscription->id) : 0;
    if (subscription->timeout > start)
        *delay = (int64_t)size_min(subscription->timeout - start, FOREVER);
    return GUEST_OK;
}

/* Nothing that a descriptor leads to ever makes a guest wait. */
static enum guest_error check_descriptor(struct wasi *wasi, uint32_t number, struct abi_event *event)
{
    struct wasi_descriptor *descriptor = NULL;
    CHECK(descriptor_get(wasi, number, event->type == EVENT_READ ? RIGHT_READ : RIGHT_WRITE, &descriptor));
    if (event->type == EVENT_WRITE)
        return GUEST_OK;
    if (descriptor->file.fixed == FS_STDIN) {
        event->available = wasi->setup.input.size - wasi->input_offset;
        event->flags = event->available ? 0 : EVENT_HANGUP;
    } else {
        uint64_t size = fs_stat(&wasi->fs, descriptor->file).size;
        event->available = size - size_min(size, descriptor->offset);
    }
    return GUEST_OK;
}

/* Fills in the event of a subscription, and returns how long it is until then. */
static int64_t predict_event(struct clock_readings *readings, const char *subscriptions, uint32_t index,
                             struct abi_event *event)
{
    struct abi_subscription subscription;
    memcpy(&subscription, subscriptions + index * sizeof subscription, sizeof subscription);
    *event = (struct abi_event){
        .userdata = subscription.userdata, .type = subscription.type, .error = GUEST_EINVAL};
    int64_t delay = 0;
    if (subscription.type == EVENT_CLOCK)
        event->error = check_clock(readings, &subscription, &delay);
    else if (subscription.type <= EVENT_WRITE)
        event->error = check_descriptor(readings->isolate->wasi, subscription.id, event);
    return delay;
}

/* The outcome is known beforehand, so the events are written first and the sleep comes last. */
WASI_CALL(poll_oneoff)
{
    uint32_t count = U32(2), ready = 0;
    if (count == 0 || count > SUBSCRIPTIONS_MAX)
        return GUEST_EINVAL;
    const char *subscriptions = isolate_read(isolate, U32(0), count * sizeof(struct abi_subscription));
    char *events = isolate_room(isolate, U32(1), count * sizeof(struct abi_event));
    if (!subscriptions || !events)
        return GUEST_EFAULT;
    struct clock_readings readings = {.isolate = isolate};
    struct abi_event event;
    int64_t shortest = FOREVER;
    for (uint32_t i = 0; i < count; i++) {
        int64_t delay = predict_event(&readings, subscriptions, i, &event);
        if (event.type > EVENT_WRITE)
            return GUEST_EINVAL;
        shortest = delay < shortest ? delay : shortest;
    }
    for (uint32_t i = 0; i < count; i++)
        if (predict_event(&readings, subscriptions, i, &event) <= shortest)
            memcpy(events + ready++ * sizeof event, &event, sizeof event);
    CHECK(guest_put(isolate, U32(1), events, ready * sizeof event));
    CHECK(guest_put_u32(isolate, U32(3), ready));
    if (shortest > 0) {
        int64_t now = clock_reading(&readings, CLOCK_ID_MONOTONIC);
        isolate->wasi->setup.host->sleep(isolate, now > INT64_MAX - shortest ? INT64_MAX : now + shortest);
    }
    return GUEST_OK;
}

/* ---- The table of calls ---- */

/* A row has the name, the types of the parameters and the result, the function, and whether it may block. */
static const struct import calls[] = {
    {"args_get", "ii:i", args_get, false},
    {"args_sizes_get", "ii:i", args_sizes_get, false},
    {"clock_res_get", "ii:i", clock_res_get, false},
    {"clock_time_get", "iIi:i", clock_time_get, false},
    {"environ_get", "ii:i", environ_get, false},
    {"environ_sizes_get", "ii:i", environ_sizes_get, false},
    {"fd_advise", "iIIi:i", fd_advise, false},
    {"fd_allocate", "iII:i", fd_allocate, false},
    {"fd_close", "i:i", fd_close, false},
    {"fd_datasync", "i:i", fd_datasync, false},
    {"fd_fdstat_get", "ii:i", fd_fdstat_get, false},
    {"fd_fdstat_set_flags", "ii:i", fd_fdstat_set_flags, false},
    {"fd_fdstat_set_rights", "iII:i", fd_fdstat_set_rights, false},
    {"fd_filestat_get", "ii:i", fd_filestat_get, false},
    {"fd_filestat_set_size", "iI:i", fd_filestat_set_size, false},
    {"fd_filestat_set_times", "iIIi:i", fd_filestat_set_times, false},
    {"fd_pread", "iviIi:i", fd_pread, false},
    {"fd_prestat_dir_name", "iii:i", fd_prestat_dir_name, false},
    {"fd_prestat_get", "ii:i", fd_prestat_get, false},
    {"fd_pwrite", "iViIi:i", fd_pwrite, false},
    {"fd_read", "ivii:i", fd_read, false},
    {"fd_readdir", "iiiIi:i", fd_readdir, false},
    {"fd_renumber", "ii:i", fd_renumber, false},
    {"fd_seek", "iIii:i", fd_seek, false},
    {"fd_sync", "i:i", fd_sync, false},
    {"fd_tell", "ii:i", fd_tell, false},
    {"fd_write", "iVii:i", fd_write, false},
    {"path_create_directory", "isi:i", path_create_directory, false},
    {"path_filestat_get", "iisii:i", path_filestat_get, false},
    {"path_filestat_set_times", "iisiIIi:i", path_filestat_set_times, false},
    {"path_link", "iisiisi:i", path_link, false},
    {"path_open", "iisiiIIii:i", path_open, false},
    {"path_readlink", "isiiii:i", path_readlink, false},
    {"path_remove_directory", "isi:i", path_remove_directory, false},
    {"path_rename", "isiisi:i", path_rename, false},
    {"path_symlink", "siisi:i", path_symlink, false},
    {"path_unlink_file", "isi:i", path_unlink_file, false},
    {"poll_oneoff", "iiii:i", poll_oneoff, true},
    {"proc_exit", "i:", proc_exit, false},
    {"proc_raise", "i:i", proc_raise, false},
    {"random_get", "ii:i", random_get, false},
    {"sched_yield", ":i", yield, false},
    {"sock_accept", "iii:i", refuse_socket, false},
    {"sock_recv", "iiiiii:i", refuse_socket, false},
    {"sock_send", "iiiii:i", refuse_socket, false},
    {"sock_shutdown", "ii:i", refuse_socket, false},
};

const struct import_module wasi_imports = {"wasi_snapshot_preview1", calls, COUNT_OF(calls)};

const struct import *wasi_find_call(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (strcmp(calls[i].name, name) == 0)
            return &calls[i];
    return NULL;
}
