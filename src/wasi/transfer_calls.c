/* Reading, writing and listing. */
#include "wasi/calls.h"

enum {
    IOVECS_MAX = 1024,              /* the guest's IOV_MAX */
    RANDOM_TRANSFER_MAX = 64 << 10, /* random bytes take far longer than a copy */
};

struct transfer {
    struct isolate *isolate;
    struct descriptor *descriptor;
    uint64_t offset;
    /* Moves one piece, and sets `size` to how much of it. */
    enum guest_error (*move)(const struct transfer *transfer, char *data, size_t *size);
};

static size_t read_input(struct wasi *wasi, char *data, size_t size)
{
    size = size_min(size, wasi->setup.input.size - wasi->input_offset);
    if (size)
        memcpy(data, wasi->setup.input.data + wasi->input_offset, size);
    wasi->input_offset += size;
    return size;
}

static enum guest_error read_piece(const struct transfer *transfer, char *data, size_t *size)
{
    struct wasi *wasi = transfer->isolate->wasi;
    struct file file = transfer->descriptor->file;
    if (file.fixed == FS_STDIN)
        *size = read_input(wasi, data, *size);
    else if (file.fixed == FS_ZERO)
        memset(data, 0, *size);
    else if (file.fixed == FS_RANDOM)
        wasi->setup.host->random(transfer->isolate, data, *size);
    else
        *size = fs_read(&wasi->fs, file, transfer->offset, data, *size);
    return GUEST_OK;
}

static enum guest_error write_piece(const struct transfer *transfer, char *data, size_t *size)
{
    struct isolate *isolate = transfer->isolate;
    struct file file = transfer->descriptor->file;
    isolet_bytes bytes = {data, *size};
    if (transfer->descriptor->type == FS_REGULAR)
        return fs_write(&isolate->wasi->fs, file, transfer->offset, bytes, stamp_now(isolate), size);
    if (transfer->descriptor->type == FS_STREAM)
        isolate->wasi->setup.host->write(isolate, file.fixed == FS_STDOUT ? ISOLET_STDOUT : ISOLET_STDERR,
                                         bytes);
    return GUEST_OK;
}

/* A read can overwrite the list, so each piece is checked again when its turn comes. */
static char *piece_at(struct isolate *isolate, const char *iovecs, uint32_t index, size_t *size)
{
    struct abi_iovec iovec;
    memcpy(&iovec, iovecs + index * sizeof iovec, sizeof iovec);
    *size = iovec.size;
    return isolate_span(isolate, iovec.size ? iovec.pointer : 0, iovec.size);
}

static enum guest_error get_iovecs(struct isolate *isolate, uint32_t pointer, uint32_t count,
                                   const char **out)
{
    if (count > IOVECS_MAX)
        return GUEST_EINVAL;
    *out = isolate_span(isolate, pointer, (uint64_t)count * sizeof(struct abi_iovec));
    if (!*out)
        return GUEST_EFAULT;
    size_t size = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!piece_at(isolate, *out, i, &size))
            return GUEST_EFAULT;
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
        size_t wanted = 0;
        char *data = piece_at(transfer->isolate, iovecs, i, &wanted);
        if (wanted == 0)
            continue;
        size_t size = size_min(wanted, most - total);
        enum guest_error error = data ? transfer->move(transfer, data, &size) : GUEST_EFAULT;
        if (error && total == 0)
            return error;
        if (error)
            break;
        total += size;
        if (transfer->descriptor->type == FS_REGULAR)
            transfer->offset += size;
        if (size < wanted)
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
    struct descriptor *descriptor = transfer.descriptor;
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
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(isolate->wasi, U32(0), RIGHT_READDIR, &descriptor));
    size_t capacity = U32(2), used = 0;
    char *room = isolate_span(isolate, U32(1), capacity);
    if (!room)
        return GUEST_EFAULT;
    struct fs *fs = &isolate->wasi->fs;
    struct fs_listed listed;
    for (uint64_t cookie = U64(3); used < capacity && fs_list(fs, descriptor->file, &cookie, &listed);) {
        struct fs_stat stat = fs_stat(fs, listed.file);
        struct abi_dirent entry = {cookie, stat.number, (uint32_t)listed.name.size, stat.type};
        used += put_what_fits(room + used, capacity - used, &entry, sizeof entry);
        used += put_what_fits(room + used, capacity - used, listed.name.data, listed.name.size);
    }
    return guest_put_u32(isolate, U32(4), used);
}

static const struct import calls[] = {
    {"fd_pread", "iiiIi:i", fd_pread, false}, {"fd_pwrite", "iiiIi:i", fd_pwrite, false},
    {"fd_read", "iiii:i", fd_read, false},    {"fd_readdir", "iiiIi:i", fd_readdir, false},
    {"fd_write", "iiii:i", fd_write, false},
};

const struct call_table wasi_transfer_calls = {calls, COUNT_OF(calls)};
