/* What the WASI calls share. For src/wasi and its tests only. */
#ifndef ISOLET_WASI_CALLS_H
#define ISOLET_WASI_CALLS_H

#include "fs/fs.h"
#include "wasi/abi.h"
#include "wasi/wasi.h"

enum {
    DESCRIPTORS_MAX = 1024,
    TRANSFER_MAX = 4 << 20, /* bytes in one call, which no limit can interrupt */
};

enum preopen { PREOPEN_NONE, PREOPEN_ROOT, PREOPEN_WORKSPACE, PREOPEN_TMP, PREOPEN_DEV, PREOPEN_COUNT };

/* It is open if its file exists. */
struct descriptor {
    struct file file;
    uint64_t offset;
    uint32_t rights, inheriting;
    uint16_t flags;
    uint8_t type;    /* enum fs_type */
    uint8_t preopen; /* enum preopen */
};

struct wasi {
    struct wasi_setup setup;
    struct fs fs;
    size_t input_offset;
    struct descriptor *descriptors;
    uint32_t capacity;
    struct descriptor first_descriptors[8];
};

/* ---- The descriptor table ---- */

void descriptors_init(struct wasi *wasi);
void descriptors_open_standard(struct wasi *wasi);
void descriptors_yield_to_inputs(struct wasi *wasi);
void descriptors_free(struct wasi *wasi);
void descriptors_save(const struct wasi *wasi, struct buffer *out);
enum guest_error descriptors_load(struct wasi *wasi, struct reader *reader);

isolet_bytes preopen_name(enum preopen preopen);

/* Finds the lowest free number. It may move the table. */
enum guest_error descriptor_reserve(struct wasi *wasi, uint32_t *number);
/* Opens a free number, with those of the rights that apply to the file. */
struct descriptor *descriptor_open(struct wasi *wasi, uint32_t number, struct file file, uint32_t rights,
                                   uint32_t inheriting);
void descriptor_close(struct wasi *wasi, struct descriptor *descriptor);

/* Finds an open descriptor that has all of `rights`. */
enum guest_error descriptor_get(struct wasi *wasi, uint32_t number, uint32_t rights, struct descriptor **out);

/* ---- Calls ---- */

struct call_table {
    const struct import *calls;
    size_t count;
};

extern const struct call_table wasi_descriptor_calls, wasi_transfer_calls, wasi_path_calls,
    wasi_process_calls, wasi_time_calls;

/* The call of that name, or NULL. */
const struct import *wasi_find_call(const char *name);

#define WASI_CALL(name) static int32_t name(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
#define U32(index) ((uint32_t)arguments[index].i32)
#define U64(index) ((uint64_t)arguments[index].i64)

static inline enum guest_error guest_put(struct isolate *isolate, uint32_t pointer, const void *data,
                                         size_t size)
{
    void *room = isolate_span(isolate, pointer, size);
    if (!room)
        return GUEST_EFAULT;
    memcpy(room, data, size);
    return GUEST_OK;
}

static inline enum guest_error guest_put_u32(struct isolate *isolate, uint32_t pointer, uint64_t number)
{
    return guest_put(isolate, pointer, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

static inline enum guest_error guest_put_u64(struct isolate *isolate, uint32_t pointer, uint64_t number)
{
    return guest_put(isolate, pointer, &number, sizeof number);
}

/* For the place of a result, so that a call which cannot report does nothing. */
static inline enum guest_error guest_check(struct isolate *isolate, uint32_t pointer, uint64_t size)
{
    return isolate_span(isolate, pointer, size) ? GUEST_OK : GUEST_EFAULT;
}

static inline int64_t stamp_now(struct isolate *isolate)
{
    return isolate->wasi->setup.host->clock(isolate, WASI_CLOCK_FILES);
}

/* These two serve a descriptor's call and a path's. `times` are the arguments: accessed, modified and flags.
 */
enum guest_error wasi_put_stat(struct isolate *isolate, struct file file, uint32_t pointer);
enum guest_error wasi_set_times(struct isolate *isolate, struct file file, const wasmtime_val_raw_t *times);

#endif
