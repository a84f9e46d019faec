/* What every kind of run shares: limits, time, cancellation, output and the result. */
#pragma once

#include "base/base.h"
#include "engine/isolate.h"
#include "fs/archive.h"

#include <stdatomic.h>

/* ---- Limits, as the caller gives them and as saved state holds them ---- */

/* Fills `limits` from the caller's struct, or with the defaults for NULL, and checks each. */
isolet_status limits_read(isolet_limits *limits, const isolet_limits *given);

void limits_save(const isolet_limits *limits, struct buffer *out);

/* The inverse, for bytes that may be forged: each limit is valid, and no higher than the ceiling's, if that
 * is not NULL. */
isolet_limits limits_load(struct reader *reader, const isolet_limits *ceiling);

/* Raises each limit of `ceiling` to that of `limits`. */
void limits_raise(isolet_limits *ceiling, const isolet_limits *limits);

/* ---- Output ---- */

/* A run's stdout and stderr, under one limit, and the order in which they were written. */

struct output {
    struct buffer streams[2];
    size_t reported[2];
    uint64_t room;
    bool truncated, is_starved;
    bool events;
    struct buffer order; /* where each unreported stretch of one stream ends */
    size_t order_next;
};

void output_clear(struct output *output);

/* Counts against the limit what an earlier part of the same run wrote. */
static inline void output_spend(struct output *output, uint64_t size)
{
    output->room -= size < output->room ? size : output->room;
}

/* Keeps what fits, in whole characters. */
void output_write(struct output *output, isolet_stream stream, isolet_bytes bytes);

static inline bool output_has_event(const struct output *output)
{
    return output->order_next < output->order.size;
}

/* Fills an OUTPUT event, or returns false. A character that is only begun waits, unless `last`. */
bool output_next(struct output *output, bool last, isolet_event *event);

static inline isolet_bytes output_bytes(const struct output *output, isolet_stream stream)
{
    return buffer_bytes(&output->streams[stream - ISOLET_STDOUT]);
}

/* ---- Runs ---- */

/* More than a file's path and lengths take, where files are listed as bytes. */
enum { RUN_FILE_OVERHEAD = 4200 };

struct pool;
struct programs;

/* Each run, and each session that the caller holds, has a reference. Only src/api gives them back. */
struct isolet_engine {
    atomic_size_t references;
    struct pool *pool;         /* the Python guest */
    struct archive archive;    /* the files of its image */
    struct programs *programs; /* compiled programs; NULL in a worker, whose host has them */
    bool has_workers;
};

static inline isolet_engine *engine_retain(isolet_engine *engine)
{
    atomic_fetch_add(&engine->references, 1);
    return engine;
}

struct run_kind {
    /* Works until there is an event. Output is not its concern: that is reported first. */
    isolet_status (*step)(isolet_run *run, isolet_event *event);
    /* Frees the kind's own state, but not the run's memory. */
    void (*destroy)(isolet_run *run);
};

/* CPU time, against a budget. */
struct meter {
    int64_t used, budget;
    bool long_running; /* the last stretch of guest code lasted until a tick */
};

/* The first member of each kind's own struct. */
struct isolet_run {
    const struct run_kind *kind;
    isolet_engine *engine;
    isolet_limits limits;
    atomic_uint cancelled;
    int64_t began, wall_deadline, slice, slice_end;
    struct meter cpu;
    uint64_t worker_memory; /* see isolet_run_worker_memory */
    bool urgent;            /* an event is waiting, so end the slice at the next tick */
    struct output output;

    isolet_event held; /* put off until the output before it is reported */
    bool holding, done;
    isolet_status failure;

    isolet_result result;
    isolet_stats stats;
    struct buffer value, error_text, displays;
    struct buffer changes;
    struct buffer files, deleted, file_bytes; /* the result's two lists, and the bytes that they point into */
};

/* Allocates `size` zeroed bytes that start with a run. The wall clock does not run yet. */
isolet_status run_new(isolet_engine *engine, const struct run_kind *kind, size_t size,
                      const isolet_limits *limits, uint32_t flags, double slice, isolet_run **out);

/* A run with no events, for work on a guest that happens within one call. It keeps no output. */
#define RUN_BARE(cpu_time) ((isolet_run){.wall_deadline = INT64_MAX, .cpu.budget = (cpu_time)})

/* Starts the wall clock, with `spent` already gone. */
void run_start_wall(isolet_run *run, int64_t spent);

/* CANCELLED, WALL or CPU if the run must end now; otherwise OK. */
isolet_outcome run_overdue(const isolet_run *run);

/* Runs the guest, charging `meter`, until it needs its owner. ISOLATE_INTERRUPTED means that the slice is
 * over, the meter's budget is spent, or run_overdue has something to say. */
enum isolate_state run_poll(isolet_run *run, struct isolate *isolate, struct meter *meter);

/* Fails if any of the output, the value or the error was lost for want of memory. */
isolet_status run_check_memory(const isolet_run *run);

/* A WAIT event that lasts until `deadline` or the wall limit. */
isolet_event run_wait_event(const isolet_run *run, int64_t deadline);

/* Room for what wasi_changes or wasi_mount_changes reports under that `files` limit. */
struct buffer run_changes_buffer(uint64_t limit);

/* Copies what those two report into the result. `limit` is the highest `files` limit that it has had. */
isolet_status run_collect_files(isolet_run *run, struct wasi *wasi, uint64_t limit);

/* Makes the result's lists from `file_bytes`, which has the form of wasi_changes. */
isolet_status run_list_files(isolet_run *run);

/* Sets the result's outcome and error. The exit code becomes 1. */
void run_set_error(isolet_run *run, isolet_outcome outcome, isolet_bytes type, isolet_bytes message,
                   isolet_bytes traceback);

/* Writes the standard words for MEMORY, and lends them. */
isolet_bytes run_describe_memory(const isolet_run *run, char *words, size_t size);

/* run_set_error with the standard words for CPU, WALL, MEMORY or CANCELLED. */
void run_set_stopped(isolet_run *run, isolet_outcome outcome);
