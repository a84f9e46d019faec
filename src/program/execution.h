/* What both kinds of compiled run share: waiting for the compiler, instantiating, and calling _start. */
#ifndef ISOLET_PROGRAM_EXECUTION_H
#define ISOLET_PROGRAM_EXECUTION_H

#include "memory/arena.h"
#include "program/program.h"
#include "program/programs.h"
#include "run/run.h"

#include <stddef.h>

enum ending {
    ENDING_NONE,    /* it goes on, and the event is filled */
    ENDING_EXITED,  /* with `exit_code` */
    ENDING_ABORTED, /* by a host function that has left its reason elsewhere */
    ENDING_TRAPPED, /* the isolate has the trap or error */
    ENDING_NO_START,
    ENDING_STOPPED, /* by the limit or cancellation in `stopped` */
};

#define EXECUTION_NO_START "the module exports no function '_start' without parameters and results"

enum phase { PHASE_BRIDGING, PHASE_INSTANTIATING, PHASE_RUNNING };

/* The first member of each kind's own struct. */
struct execution {
    isolet_run run;
    struct cache_entry *entry;
    const struct program *program; /* NULL until it is compiled */
    struct isolate isolate;
    struct arenas arenas;
    const struct guest_memory *memory; /* the one that host functions use, once one has */
    wasmtime_linker_t *linker;         /* of a bridged program */
    enum phase phase;
    int64_t wake_at;
    bool exited;
    int64_t exit_code;
    isolet_outcome stopped;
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
enum ending execution_advance(struct execution *execution, isolet_event *event);

/* From a host function: ends the program with this exit code. */
void execution_exit(struct execution *execution, int64_t code);

/* After ENDING_TRAPPED: appends the cause, in the engine's words. */
void execution_describe_failure(const struct execution *execution, struct buffer *out);

/* After ENDING_TRAPPED: the size of the allocation for which the heap had no room; 0 for any other trap. */
uint64_t execution_failed_allocation(const struct execution *execution);

/* Gives back the isolate's memory, and the WASI state if there is any. It may be called again. */
void execution_close(struct execution *execution);

/* Closes it, and lets go of the program. */
void execution_clear(struct execution *execution);

#endif
