/* What both kinds of compiled run share: waiting for the compiler, instantiating, and calling _start. */
#pragma once

#include "memory/arena.h"
#include "program/cache.h"
#include "program/relay.h"
#include "run/run.h"
#include "wasi/wasi.h"

#include <stddef.h>

enum execution_end {
    END_NONE,    /* it goes on, and the event is filled */
    END_EXITED,  /* with `exit_code` */
    END_ABORTED, /* by a host function that has left its reason elsewhere */
    END_TRAPPED, /* the isolate has the trap or error */
    END_NO_START,
    END_STOPPED, /* by the limit or cancellation in `stopped` */
};

#define EXECUTION_NO_START "the module exports no function '_start' without parameters and results"

enum execution_phase { PHASE_BRIDGING, PHASE_LINKING, PHASE_INSTANTIATING, PHASE_RUNNING };

/* The first member of each kind's own struct. */
struct execution {
    isolet_run run;
    struct cache_entry *entry;
    const struct program *program; /* NULL until it is compiled */
    struct isolate isolate;
    struct arenas arenas;
    const struct guest_memory *memory; /* the one that host functions use, once one has */
    wasmtime_instance_pre_t *linked;   /* if it was linked for this run */
    enum execution_phase phase;
    bool has_entered; /* some of the program's own code has run */
    int64_t wake_at;
    bool exited;
    int64_t exit_code;
    isolet_outcome stopped;
    const struct program *given; /* in a worker, in place of an entry */
    struct relay relay;          /* in a host that has workers */
};

static inline struct execution *execution_of(struct isolate *isolate)
{
    return (struct execution *)((char *)isolate - offsetof(struct execution, isolate));
}

/* Sets `program` and returns true, or fills a WAIT event. */
bool execution_await(struct execution *execution, isolet_event *event);

/* Opens the isolate of a program that was compiled, and starts the wall clock. */
void execution_begin(struct execution *execution);

/* Runs the program until it has an event or is over. */
enum execution_end execution_advance(struct execution *execution, isolet_event *event);

/* From a host function: ends the program with this exit code. */
void execution_exit(struct execution *execution, int64_t code);

/* After END_TRAPPED: appends the cause, in the engine's words. */
void execution_describe_failure(const struct execution *execution, struct buffer *out);

enum heap_failure {
    HEAP_FINE,             /* the program failed for another reason */
    HEAP_FULL,             /* the garbage-collected heap could not grow */
    HEAP_OBJECT_TOO_LARGE, /* nor could it, for one object of over 1 GiB */
};

/* After END_TRAPPED: whether an allocation failed. */
enum heap_failure execution_heap_failure(const struct execution *execution);

/* Gives back the isolate's memory, and the WASI state if there is any. It may be called again. */
void execution_close(struct execution *execution);

/* Closes it, and lets go of the program. */
void execution_clear(struct execution *execution);

/* The members of `struct wasi_host`: the real clock, randomness, sleep and exit. */
int64_t execution_clock(struct isolate *isolate, enum wasi_clock clock);
void execution_random(struct isolate *isolate, void *out, size_t size);
void execution_sleep(struct isolate *isolate, int64_t until);
void execution_proc_exit(struct isolate *isolate, uint32_t code);

#define EXECUTION_WASI_HOST(writer)                                                                          \
    {.write = (writer),                                                                                      \
     .clock = execution_clock,                                                                               \
     .random = execution_random,                                                                             \
     .sleep = execution_sleep,                                                                               \
     .exit = execution_proc_exit}
