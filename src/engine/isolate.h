/* A Wasmtime store whose calls run on a fiber, and come back to the host at every tick of the clock. */
#pragma once

#include "base/base.h"

#include <wasmtime.h>

struct wasi;
struct isolate;

struct guest_memory {
    uint8_t *base;
    size_t size;
};

/* What host functions need from whoever owns the isolate. */
struct isolate_host {
    /* The guest's linear memory as it is now; empty if it has none. */
    struct guest_memory (*memory)(struct isolate *isolate);
};

enum isolate_state {
    ISOLATE_RETURNED,    /* the call is over, and `result` is set */
    ISOLATE_INTERRUPTED, /* the clock ticked; poll again to go on */
    ISOLATE_BLOCKED,     /* in a host function, until isolate_wake */
    ISOLATE_ABORTED,     /* a host function called isolate_abort */
    ISOLATE_TRAPPED,     /* `trap` or `error` is set */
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
    wasmtime_caller_t *caller; /* while a host function runs */

    wasmtime_call_future_t *future;
    wasmtime_func_t function;
    wasmtime_val_t arguments[2], result;
    wasm_trap_t *trap;
    wasmtime_error_t *error;
    wasmtime_val_t *blocked_result;
    bool blocked, yielding, aborted;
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

/* The one way into guest memory: NULL unless all of the range is inside it.
 * The bytes may be unaligned, and are valid until the guest runs again. */
static inline void *isolate_span(struct isolate *isolate, uint32_t pointer, uint64_t size)
{
    struct guest_memory memory = isolate->host->memory(isolate);
    return memory.base && size <= memory.size && pointer <= memory.size - size ? memory.base + pointer : NULL;
}

/* ---- Host functions ---- */

struct import {
    const char *name;
    const char *type; /* parameters, ':', and a result if any; 'i' is i32 and 'I' is i64; the result is i32 */
    int32_t (*function)(struct isolate *isolate, const wasmtime_val_raw_t *arguments);
    bool blocks; /* it may call isolate_block, which makes every call of it dearer */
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
