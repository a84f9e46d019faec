/* What every kind of run shares: its limits and clocks, the loop that runs a guest between ticks, and the
 * parts of its result. */
#include "run/run.h"

#include "engine/runtime.h"
#include "engine/signals.h"
#include "fs/fs.h"
#include "wasi/wasi.h"
#include "wire/limits.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Limits, row by row of wire/limits.h ---- */

/* A reply's length has to fit a signed 32-bit result. */
#define MESSAGE_MAX (UINT64_C(1) << 30)

isolet_status limits_read(isolet_limits *limits, const isolet_limits *given)
{
    *limits = (isolet_limits)ISOLET_LIMITS_INIT;
    TRY(options_read(limits, given, "isolet_limits"));
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        if (limit->kind == LIMIT_SECONDS && !(*limit_seconds(limits, limit) > 0))
            return fail(ISOLET_E_ARGUMENT, "the %s limit must be above 0 seconds, not %g", limit->name,
                        *limit_seconds(limits, limit));
    if (limits->message == 0 || limits->message > MESSAGE_MAX)
        return fail(ISOLET_E_ARGUMENT, "the message limit must be from 1 to %" PRIu64 " bytes", MESSAGE_MAX);
    return ISOLET_OK;
}

void limits_save(const isolet_limits *limits, struct buffer *out)
{
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        buffer_put_number(out, limit->kind == LIMIT_SECONDS
                                   ? (uint64_t)time_from_seconds(*limit_seconds(limits, limit))
                                   : *limit_amount(limits, limit));
}

static double saved_seconds(uint64_t time)
{
    return time >= FOREVER ? INFINITY : time_to_seconds(time ? (int64_t)time : 1);
}

isolet_limits limits_load(struct reader *reader, const isolet_limits *ceiling)
{
    isolet_limits limits = ISOLET_LIMITS_INIT;
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++) {
        uint64_t saved = reader_number(reader);
        if (limit->kind == LIMIT_SECONDS)
            *limit_seconds(&limits, limit) =
                fmin(saved_seconds(saved), ceiling ? *limit_seconds(ceiling, limit) : INFINITY);
        else
            *limit_amount(&limits, limit) =
                size_min(saved, ceiling ? *limit_amount(ceiling, limit) : UINT64_MAX);
    }
    limits.message = size_min(limits.message, MESSAGE_MAX);
    limits.message += limits.message == 0;
    return limits;
}

void limits_raise(isolet_limits *ceiling, const isolet_limits *limits)
{
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        if (limit->kind == LIMIT_SECONDS)
            *limit_seconds(ceiling, limit) =
                fmax(*limit_seconds(ceiling, limit), *limit_seconds(limits, limit));
        else if (*limit_amount(limits, limit) > *limit_amount(ceiling, limit))
            *limit_amount(ceiling, limit) = *limit_amount(limits, limit);
}

/* ---- Output ---- */

/* Keeps a run's output, and reports it in the order written. Each stream is one buffer, which the result
 * lends. A list of stretches says where the writing changed from one stream to the other. */

struct stretch {
    size_t end;
    isolet_stream stream;
};

static void output_init(struct output *output, uint64_t limit, bool events)
{
    /* An isolated run's output is repaired as it is kept, which can make three bytes of one. */
    struct buffer stream = BUFFER(buffer_bound(limit, 3, 0));
    *output = (struct output){.streams = {stream, stream},
                              .room = limit,
                              .events = events,
                              .order = BUFFER(buffer_bound(limit, sizeof(struct stretch), 0))};
}

void output_clear(struct output *output)
{
    buffer_clear(&output->streams[0]);
    buffer_clear(&output->streams[1]);
    buffer_clear(&output->order);
}

static void note_stretch(struct output *output, struct stretch stretch)
{
    struct stretch *last =
        output_has_event(output) ? (struct stretch *)(output->order.data + output->order.size) - 1 : NULL;
    if (last && last->stream == stretch.stream)
        *last = stretch;
    else
        buffer_put(&output->order, &stretch, sizeof stretch);
}

void output_write(struct output *output, isolet_stream stream, isolet_bytes bytes)
{
    struct buffer *kept = &output->streams[stream - ISOLET_STDOUT];
    if (bytes.size > output->room) {
        bytes.size = utf8_whole_prefix((isolet_bytes){bytes.data, output->room});
        output->room = bytes.size;
        output->truncated = true;
    }
    output->room -= bytes.size;
    buffer_put_bytes(kept, bytes);
    if (!kept->status && output->events && bytes.size)
        note_stretch(output, (struct stretch){kept->size, stream});
    output->is_starved |= kept->status || output->order.status;
}

static bool report(struct output *output, isolet_stream stream, size_t end, bool whole, isolet_event *event)
{
    size_t *reported = &output->reported[stream - ISOLET_STDOUT];
    isolet_bytes text = {output_bytes(output, stream).data + *reported, end - *reported};
    if (whole)
        text.size = utf8_whole_prefix(text);
    if (text.size == 0)
        return false;
    *reported += text.size;
    *event = (isolet_event){.type = ISOLET_EVENT_OUTPUT, .stream = stream, .text = text};
    return true;
}

bool output_next(struct output *output, bool last, isolet_event *event)
{
    if (!output->events)
        return false;
    while (output_has_event(output)) {
        struct stretch stretch = *(struct stretch *)(output->order.data + output->order_next);
        output->order_next += sizeof stretch;
        if (report(output, stretch.stream, stretch.end, true, event))
            return true;
    }
    buffer_truncate(&output->order, 0);
    output->order_next = 0;
    return last && (report(output, ISOLET_STDOUT, output->streams[0].size, false, event) ||
                    report(output, ISOLET_STDERR, output->streams[1].size, false, event));
}

/* ---- Runs ---- */

#define WAIT_MAX (3600 * SECOND)

isolet_status run_new(isolet_engine *engine, const struct run_kind *kind, size_t size,
                      const isolet_limits *limits, uint32_t flags, double slice, isolet_run **out)
{
    isolet_limits checked;
    TRY(limits_read(&checked, limits));
    if (!(slice > 0))
        return fail(ISOLET_E_ARGUMENT, "the time slice must be above 0 seconds, not %g", slice);
    isolet_run *run = calloc(1, size);
    if (!run)
        return fail_nomem();
    run->kind = kind;
    run->engine = engine_retain(engine);
    run->limits = checked;
    run->stats.restore = ISOLET_RESTORE_COLD; /* unless the kind starts from an image */
    run->began = time_now();
    run->wall_deadline = run->began + FOREVER;
    run->slice = time_from_seconds(slice);
    run->cpu.budget = time_from_seconds(checked.cpu);
    output_init(&run->output, checked.output, flags & ISOLET_RUN_OUTPUT_EVENTS);
    run->result.error_type = run->result.error_message = run->result.traceback = LITERAL("");
    run->result.warning = run->result.changes = LITERAL("");
    run->result.displays = LITERAL("[]");
    *out = run;
    return ISOLET_OK;
}

/* ---- Time ---- */

void run_start_wall(isolet_run *run, int64_t spent)
{
    run->wall_deadline = time_now() - spent + time_from_seconds(run->limits.wall);
}

static isolet_outcome overdue_at(const isolet_run *run, int64_t now)
{
    if (run->cancelled)
        return ISOLET_OUTCOME_CANCELLED;
    if (run->cpu.used >= run->cpu.budget)
        return ISOLET_OUTCOME_CPU;
    return now >= run->wall_deadline ? ISOLET_OUTCOME_WALL : ISOLET_OUTCOME_OK;
}

isolet_outcome run_overdue(const isolet_run *run)
{
    return overdue_at(run, time_now());
}

/* A guest in a worker pays for its code and its imports, as it would here, and not for the exchanges or for
 * the worker's wait for a core. But the worker may lie, so a share of the time is always charged. */
static int64_t remote_charge(const struct isolate *isolate, int64_t most_here, int64_t elapsed)
{
    enum { SHARE = 10 };
    int64_t here = isolate->cpu_here < most_here ? isolate->cpu_here : most_here;
    return time_later(isolate->cpu_elsewhere + here, elapsed < SHARE * SECOND ? elapsed / SHARE : SECOND);
}

/* Reading the thread's CPU clock is a system call, which costs as much as a whole tool call. So we time guest
 * code by the monotonic clock, and change to the CPU clock only once it has run until a tick. A stretch that
 * seems to last over two ticks was kept off its core, and is charged for two. */
enum isolate_state run_poll(isolet_run *run, struct isolate *isolate, struct meter *meter)
{
    for (bool is_remote = isolate_is_remote(isolate);;) {
        if (!is_remote)
            signals_enter();
        size_t memory = is_remote ? isolate->host->memory(isolate).size : 0;
        int64_t start = time_now();
        int64_t cpu = meter->long_running ? time_read(CLOCK_THREAD_CPUTIME_ID) : 0;
        enum isolate_state state = isolate_poll(isolate);
        cpu = meter->long_running ? time_read(CLOCK_THREAD_CPUTIME_ID) - cpu : 2 * TICK;
        int64_t now = time_now();
        cpu = is_remote ? remote_charge(isolate, cpu, now - start) : cpu;
        meter->used += now - start < cpu ? now - start : cpu;
        run->worker_memory += is_remote ? isolate->host->memory(isolate).size - memory : 0;
        meter->long_running = state == ISOLATE_INTERRUPTED;
        /* Another thread may have replaced a handler since the last tick, so the next stretch looks again. */
        if (state == ISOLATE_INTERRUPTED)
            signals_leave();
        if (state != ISOLATE_INTERRUPTED || now >= run->slice_end || run->urgent ||
            output_has_event(&run->output) || meter->used >= meter->budget || overdue_at(run, now))
            return state;
    }
}

isolet_event run_wait_event(const isolet_run *run, int64_t deadline)
{
    int64_t left = (deadline < run->wall_deadline ? deadline : run->wall_deadline) - time_now();
    left = left < WAIT_MAX ? left : WAIT_MAX;
    return (isolet_event){.type = ISOLET_EVENT_WAIT, .timeout = time_to_seconds(left > 0 ? left : 0)};
}

/* ---- The result ---- */

isolet_status run_check_memory(const isolet_run *run)
{
    return run->value.status || run->error_text.status || run->output.is_starved ? fail_nomem() : ISOLET_OK;
}

void run_set_error(isolet_run *run, isolet_outcome outcome, isolet_bytes type, isolet_bytes message,
                   isolet_bytes traceback)
{
    const isolet_bytes given[] = {type, message, traceback};
    isolet_bytes *kept[] = {&run->result.error_type, &run->result.error_message, &run->result.traceback};
    size_t starts[COUNT_OF(given) + 1] = {0};
    buffer_truncate(&run->error_text, 0);
    /* A byte that is not UTF-8 becomes three. */
    run->error_text.ceiling = 3 * (type.size + message.size + traceback.size);
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        buffer_put_lossy(&run->error_text, given[i]);
        starts[i + 1] = run->error_text.size;
    }
    for (size_t i = 0; i < COUNT_OF(given); i++)
        *kept[i] = (isolet_bytes){buffer_bytes(&run->error_text).data + starts[i], starts[i + 1] - starts[i]};
    run->result.outcome = outcome;
    run->result.exit_code = 1;
}

isolet_bytes run_describe_memory(const isolet_run *run, char *words, size_t size)
{
    (void)snprintf(words, size, "the program needed more than its memory limit of %g MiB",
                   (double)run->limits.memory / (1 << 20));
    return bytes_from(words);
}

void run_set_stopped(isolet_run *run, isolet_outcome outcome)
{
    char message[160] = "the run was cancelled";
    const char *type = "Cancelled";
    if (outcome == ISOLET_OUTCOME_CPU) {
        type = "TimeoutError";
        (void)snprintf(message, sizeof message, "the program computed for longer than its cpu limit of %g s",
                       run->limits.cpu);
    } else if (outcome == ISOLET_OUTCOME_WALL) {
        type = "TimeoutError";
        (void)snprintf(message, sizeof message,
                       "the run, with its sleeps and tools, passed its wall limit of %g s", run->limits.wall);
    } else if (outcome == ISOLET_OUTCOME_MEMORY) {
        type = "MemoryError";
        run_describe_memory(run, message, sizeof message);
    }
    run_set_error(run, outcome, bytes_from(type), bytes_from(message), LITERAL(""));
}

/* Every entry may have been deleted, as many of the host's files too, and as many made. */
struct buffer run_changes_buffer(uint64_t limit)
{
    return BUFFER(buffer_bound(limit, 1, (size_t)3 * FS_ENTRIES_MAX * RUN_FILE_OVERHEAD));
}

isolet_status run_collect_files(isolet_run *run, struct wasi *wasi, uint64_t limit)
{
    run->file_bytes = run->changes = run_changes_buffer(limit);
    TRY(wasi_changes(wasi, &run->file_bytes));
    TRY(wasi_mount_changes(wasi, false, &run->changes));
    run->result.changes = buffer_bytes(&run->changes);
    return run_list_files(run);
}

isolet_status run_list_files(isolet_run *run)
{
    run->files = BUFFER(FS_ENTRIES_MAX * sizeof(isolet_file));
    run->deleted = BUFFER(sizeof(char *) * 2 * FS_ENTRIES_MAX);
    for (struct reader reader = {buffer_bytes(&run->file_bytes), false};
         reader.rest.size && !reader.failed;) {
        isolet_file file = {.path = reader_string(&reader)};
        if (reader_number(&reader)) {
            file.content = reader_field(&reader);
            buffer_put(&run->files, &file, sizeof file);
        } else {
            buffer_put(&run->deleted, (const void *)&file.path, sizeof file.path);
        }
    }
    TRY(buffer_check(&run->files, "the list of files"));
    TRY(buffer_check(&run->deleted, "the list of deleted files"));
    run->result.files = (const isolet_file *)run->files.data;
    run->result.file_count = run->files.size / sizeof(isolet_file);
    run->result.deleted = (const char *const *)run->deleted.data;
    run->result.deleted_count = run->deleted.size / sizeof(const char *);
    return ISOLET_OK;
}
