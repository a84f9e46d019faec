/* The calls on a descriptor that move no data. */
#include "wasi/calls.h"

WASI_CALL(fd_advise)
{
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_ADVISE, &descriptor));
    return U64(1) > INT64_MAX || U64(2) > INT64_MAX || U32(3) > ADVICE_LAST ? GUEST_EINVAL : GUEST_OK;
}

WASI_CALL(fd_allocate)
{
    struct descriptor *descriptor = NULL;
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
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &descriptor));
    descriptor_close(isolate->wasi, descriptor);
    return GUEST_OK;
}

WASI_CALL(fd_datasync)
{
    struct descriptor *descriptor = NULL;
    return descriptor_get(isolate->wasi, U32(0), RIGHT_DATASYNC, &descriptor);
}

WASI_CALL(fd_sync)
{
    struct descriptor *descriptor = NULL;
    return descriptor_get(isolate->wasi, U32(0), RIGHT_SYNC, &descriptor);
}

WASI_CALL(fd_fdstat_get)
{
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &descriptor));
    struct abi_fdstat stat = {descriptor->type, descriptor->flags, 0, descriptor->rights,
                              descriptor->inheriting};
    return guest_put(isolate, U32(1), &stat, sizeof stat);
}

WASI_CALL(fd_fdstat_set_flags)
{
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_SET_FLAGS, &descriptor));
    if (U32(1) > FDFLAGS_ALL)
        return GUEST_EINVAL;
    descriptor->flags = (uint16_t)U32(1);
    return GUEST_OK;
}

WASI_CALL(fd_fdstat_set_rights)
{
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &descriptor));
    if ((U64(1) & ~(uint64_t)descriptor->rights) || (U64(2) & ~(uint64_t)descriptor->inheriting))
        return GUEST_ENOTCAPABLE;
    descriptor->rights = (uint32_t)U64(1);
    descriptor->inheriting = (uint32_t)U64(2);
    return GUEST_OK;
}

enum guest_error wasi_put_stat(struct isolate *isolate, struct file file, uint32_t pointer)
{
    struct fs_stat stat = fs_stat(&isolate->wasi->fs, file);
    struct abi_filestat out = {stat.device, stat.number,         stat.type,           stat.links,
                               stat.size,   stat.times.accessed, stat.times.modified, stat.times.changed};
    return guest_put(isolate, pointer, &out, sizeof out);
}

WASI_CALL(fd_filestat_get)
{
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_STAT, &descriptor));
    return wasi_put_stat(isolate, descriptor->file, U32(1));
}

WASI_CALL(fd_filestat_set_size)
{
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_SET_SIZE, &descriptor));
    if (descriptor->type != FS_REGULAR || U64(1) > INT64_MAX)
        return GUEST_EINVAL;
    return fs_resize(&isolate->wasi->fs, descriptor->file, U64(1), stamp_now(isolate));
}

enum guest_error wasi_set_times(struct isolate *isolate, struct file file, const wasmtime_val_raw_t *times)
{
    uint32_t flags = (uint32_t)times[2].i32;
    if (flags > SET_ALL || ((flags & SET_ACCESSED) && (flags & SET_ACCESSED_NOW)) ||
        ((flags & SET_MODIFIED) && (flags & SET_MODIFIED_NOW)))
        return GUEST_EINVAL;
    if (flags == 0)
        return GUEST_OK;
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
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_SET_TIMES, &descriptor));
    return wasi_set_times(isolate, descriptor->file, arguments + 1);
}

static enum guest_error get_preopen_name(struct wasi *wasi, uint32_t number, isolet_bytes *name)
{
    struct descriptor *descriptor = NULL;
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
    struct descriptor *from = NULL, *to = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &from));
    CHECK(descriptor_get(isolate->wasi, U32(1), 0, &to));
    if (from != to) {
        descriptor_close(isolate->wasi, to);
        *to = *from;
        *from = (struct descriptor){0};
    }
    return GUEST_OK;
}

WASI_CALL(fd_seek)
{
    struct descriptor *descriptor = NULL;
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
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_TELL, &descriptor));
    return guest_put_u64(isolate, U32(1), descriptor->offset);
}

WASI_CALL(refuse_socket)
{
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), 0, &descriptor));
    return GUEST_ENOTSOCK;
}

static const struct import calls[] = {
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
    {"fd_prestat_dir_name", "iii:i", fd_prestat_dir_name, false},
    {"fd_prestat_get", "ii:i", fd_prestat_get, false},
    {"fd_renumber", "ii:i", fd_renumber, false},
    {"fd_seek", "iIii:i", fd_seek, false},
    {"fd_sync", "i:i", fd_sync, false},
    {"fd_tell", "ii:i", fd_tell, false},
    {"sock_accept", "iii:i", refuse_socket, false},
    {"sock_recv", "iiiiii:i", refuse_socket, false},
    {"sock_send", "iiiii:i", refuse_socket, false},
    {"sock_shutdown", "ii:i", refuse_socket, false},
};

const struct call_table wasi_descriptor_calls = {calls, COUNT_OF(calls)};
