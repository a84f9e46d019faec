/* A Wasmtime store whose calls run on a fiber, and come back to the host at every tick of the clock. */
#pragma once

#include "base/base.h"

#include <wasmtime.h>

struct wasi;
struct isolate;
struct import;

struct guest_memory {
    uint8_t *base;
    size_t size;
};

enum isolate_state {
    ISOLATE_RETURNED,    /* the call is over, and `result` is set */
    ISOLATE_INTERRUPTED, /* the clock ticked; poll again to go on */
    ISOLATE_BLOCKED,     /* in a host function, until isolate_wake */
    ISOLATE_ABORTED,     /* a host function called isolate_abort */
    ISOLATE_TRAPPED,     /* `trap` or `error` is set */
};

/* What host functions need from whoever owns the isolate. */
struct isolate_host {
    /* The guest's linear memory as it is now; empty if it has none. */
    struct guest_memory (*memory)(struct isolate *isolate);

    /* Only for a guest in another process, whose memory has a size but no base here, and which has no store.
     * They stand in for the functions of the same names, and get ranges that are inside the memory. */
    enum isolate_state (*poll)(struct isolate *isolate);
    void (*describe_trap)(const struct isolate *isolate, struct buffer *out);
    const void *(*read)(struct isolate *isolate, uint32_t pointer, size_t size);
    void *(*room)(struct isolate *isolate, size_t size);
    void (*write)(struct isolate *isolate, uint32_t pointer, const void *data, size_t size);
};

enum { ISOLATE_ARGUMENTS_MAX = 9 };

/* It must not move while it is open. The owner sets the first three members. */
struct isolate {
    const struct isolate_host *host;
    void *owner;
    struct wasi *wasi;

    wasmtime_store_t *store;
    wasmtime_context_t *context;
    wasmtime_instance_t instance;
    wasmtime_caller_t *caller;   /* while a host function runs */
    const struct import *import; /* the latest of those */

    wasmtime_call_future_t *future;
    wasmtime_func_t function;
    wasmtime_val_t arguments[2], result;
    wasm_trap_t *trap;
    wasmtime_error_t *error;
    wasmtime_val_t *blocked_result;
    bool blocked, yielding, aborted;
    uint64_t contacts;               /* counts what may have told the guest something of the world */
    int64_t cpu_elsewhere, cpu_here; /* of a remote guest's latest poll: its code, and its imports */
};

/* Makes the store, whose data is the isolate. */
void isolate_open(struct isolate *isolate, wasm_engine_t *engine);
/* Unwinds any unfinished call and deletes the store. Does nothing to one that is not open. */
void isolate_close(struct isolate *isolate);

/* These two only begin; isolate_poll does the work. `pre` must outlive the instantiation. */
void isolate_instantiate(struct isolate *isolate, const wasmtime_instance_pre_t *pre);
/* The function takes `count` of the i32 arguments `a` and `b`, and has `results` results, 0 or 1. */
void isolate_call(struct isolate *isolate, wasmtime_func_t function, size_t count, uint32_t a, uint32_t b,
                  size_t results);

enum isolate_state isolate_poll(struct isolate *isolate);

/* The isolate that this thread is polling, for Wasmtime callbacks that are given no store. */
struct isolate *isolate_current(void);

/* False if the instance has no function of that name. */
bool isolate_export(struct isolate *isolate, const char *name, wasmtime_func_t *out);

/* Appends the cause of a trap in a few words, without a backtrace. */
void isolate_describe_trap(const struct isolate *isolate, struct buffer *out);

static inline bool isolate_is_remote(const struct isolate *isolate)
{
    return isolate->host->poll;
}

/* ---- The only ways into guest memory ----
 * Each gives NULL or false unless all of the range is inside it. Bytes may be unaligned, and are valid until
 * the host function returns or the guest runs again. Those of a remote guest are copies: so bound a size
 * before you read that much, and do not expect them to show a later write. */

bool isolate_holds(struct isolate *isolate, uint32_t pointer, uint64_t size);
const void *isolate_read(struct isolate *isolate, uint32_t pointer, uint64_t size);
bool isolate_write(struct isolate *isolate, uint32_t pointer, const void *data, uint64_t size);

/* Where to prepare bytes for isolate_write, which then need not copy them. */
void *isolate_room(struct isolate *isolate, uint32_t pointer, uint64_t size);

/* ---- Host functions ---- */

struct import {
    const char *name;
    /* Parameters, ':', and an i32 result if any. 'I' is an i64, and the others are i32: 'i' any, 's' the
     * address of bytes that it reads, and 'v' that of a list of WASI's iovecs, or 'V' if it reads their bytes
     * too. The size or the count is the next parameter. */
    const char *type;
    int32_t (*function)(struct isolate *isolate, const wasmtime_val_raw_t *arguments);
    bool blocks; /* it may call isolate_block, which makes every call of it dearer */
};

struct import_module {
    const char *name;
    const struct import *imports;
    size_t count;
};

/* The table must outlive the linker and everything made from it. */
isolet_status imports_define(wasmtime_linker_t *linker, const char *module, const struct import *imports,
                             size_t count);

/* From a host function: when it returns, the guest stays suspended until isolate_wake. */
void isolate_block(struct isolate *isolate);
/* From a host function that `blocks`: when it returns, the poll reports ISOLATE_INTERRUPTED. */
void isolate_yield(struct isolate *isolate);
/* Lets the guest go on at the next poll, with `result` from the function that blocked. */
void isolate_wake(struct isolate *isolate, int32_t result);
/* From a host function: when it returns, the guest is unwound. No Wasm handler can catch that. */
void isolate_abort(struct isolate *isolate);
