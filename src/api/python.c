/* The public functions that start, answer and save a Python run. */
#include "base/error.h"
#include "base/json.h"
#include "base/options.h"
#include "os/os.h"
#include "run/engine.h"
#include "session/driver.h"
#include "session/pause.h"
#include "session/saved.h"
#include "session/turn.h"

#include <inttypes.h>
#include <stdio.h>

static isolet_status driver_new(isolet_session *session, const isolet_run_options *options,
                                const isolet_limits *otherwise, bool is_single, struct driver **out)
{
    isolet_run *run = NULL;
    TRY(run_new(session->engine, &driver_kind, sizeof(struct driver),
                options->limits ? options->limits : otherwise, options->flags, options->slice, &run));
    struct driver *driver = *out = (struct driver *)run;
    session->references++;
    session->is_busy = true;
    driver->session = session;
    driver->version = session->version;
    driver->is_single = is_single;
    driver->body = BUFFER(SIZE_MAX);
    driver->time_source = (struct time_source){options->clock, options->clock_context};
    calls_init(&driver->calls, run, options->tools ? options->tools : session->tools,
               !(options->flags & ISOLET_RUN_NO_EARLY_READS));
    driver->is_recorded = !is_single || (options->flags & ISOLET_RUN_SAVABLE) || driver->calls.reads_early ||
                          driver->calls.tools->any_pauses;
    return ISOLET_OK;
}

static isolet_status hand_out(struct driver *driver, isolet_status status, isolet_run **out)
{
    if (status != ISOLET_OK) {
        isolet_run_free(driver ? &driver->run : NULL);
        return status;
    }
    driver->version = ++driver->session->version;
    limits_raise(&driver->session->ceiling, &driver->run.limits);
    *out = &driver->run;
    return ISOLET_OK;
}

static isolet_status describe_turn(struct driver *driver, const isolet_run_options *options)
{
    const isolet_session *session = driver->session;
    const isolet_limits *limits = &driver->run.limits;
    if (limits->memory < session->engine->pool->info.initial_memory)
        return fail(ISOLET_E_ARGUMENT,
                    "the memory limit of %" PRIu64 " bytes is below the %" PRIu64 " (%g MiB) that "
                    "Python starts with",
                    limits->memory, session->engine->pool->info.initial_memory,
                    (double)session->engine->pool->info.initial_memory / (1 << 20));
    if (options->flags & ISOLET_RUN_SEEDED)
        driver->seed = sha256_of((isolet_bytes){(const char *)&options->seed, sizeof options->seed});
    else if (!os_random(&driver->seed, sizeof driver->seed))
        return fail(ISOLET_E_SYSTEM, "cannot get random bytes: %m");
    driver->is_streaming = options->flags & ISOLET_RUN_STREAMED_SOURCE;
    driver->source_size = options->source.size;
    return turn_encode(&driver->body, options, limits, driver->is_single ? 0 : session->history.turns + 1);
}

static isolet_status start(isolet_session *session, const isolet_run_options *options, bool is_single,
                           isolet_run **out)
{
    struct driver *driver = NULL;
    TRY(driver_new(session, options, &session->limits, is_single, &driver));
    return hand_out(driver, describe_turn(driver, options), out);
}

static isolet_status resume(isolet_session *session, const isolet_run_options *options, bool is_single,
                            isolet_run **out)
{
    struct driver *driver = NULL;
    if (!session->pause.size)
        return fail(ISOLET_E_STATE, "nothing is paused, so there is nothing to resume");
    struct pause pause = pause_open(buffer_bytes(&session->pause), &session->ceiling);
    TRY(driver_new(session, options, &pause.limits, is_single, &driver));
    driver->is_resumed = driver->is_recorded = true;
    driver->run.cpu.used = pause.cpu;
    driver->wall_spent = pause.wall;
    driver->paused_digest = pause.digest;
    return hand_out(driver, pause_load_calls(&pause, &driver->calls), out);
}

static isolet_status read_options(isolet_run_options *ours, const isolet_run_options *theirs)
{
    *ours = (isolet_run_options)ISOLET_RUN_OPTIONS_INIT;
    return options_read(ours, theirs, "isolet_run_options");
}

isolet_status isolet_run_start(isolet_engine *engine, const isolet_run_options *options, isolet_run **out)
{
    isolet_run_options chosen;
    isolet_session *session = NULL;
    TRY(read_options(&chosen, options));
    TRY(session_new(engine, NULL, chosen.limits, &session));
    isolet_status status = start(session, &chosen, true, out);
    isolet_session_free(session);
    return status;
}

isolet_status isolet_session_start(isolet_session *session, const isolet_run_options *options,
                                   isolet_run **out)
{
    isolet_run_options chosen;
    TRY(read_options(&chosen, options));
    TRY(session_check_free(session));
    if (session->pause.size)
        return fail(ISOLET_E_STATE, "the session has a paused turn: resume that first");
    return start(session, &chosen, false, out);
}

isolet_status isolet_run_resume(isolet_engine *engine, isolet_bytes saved, const isolet_run_options *options,
                                isolet_run **out)
{
    isolet_run_options chosen;
    isolet_session *session = NULL;
    TRY(read_options(&chosen, options));
    TRY(saved_read(engine, saved, NULL, chosen.limits, &session));
    isolet_status status = resume(session, &chosen, true, out);
    isolet_session_free(session);
    return status;
}

isolet_status isolet_session_resume(isolet_session *session, const isolet_run_options *options,
                                    isolet_run **out)
{
    isolet_run_options chosen;
    TRY(read_options(&chosen, options));
    TRY(session_check_free(session));
    return resume(session, &chosen, false, out);
}

static isolet_status check_python(const isolet_run *run)
{
    return run->kind == &driver_kind ? ISOLET_OK : fail(ISOLET_E_STATE, "only a run of Python can do this");
}

static isolet_status answer(isolet_run *run, uint64_t id, isolet_call_state state, isolet_bytes content)
{
    struct driver *driver = (struct driver *)run;
    struct buffer reply = BUFFER(SIZE_MAX);
    char words[160];
    TRY(check_python(run));
    if (run->result.outcome == ISOLET_OUTCOME_PAUSED)
        return fail(ISOLET_E_STATE, "the run is paused: resume it before answering");
    if (content.size > run->limits.message) {
        (void)snprintf(words, sizeof words,
                       "the tool's answer is %zu bytes, past the message limit of %" PRIu64, content.size,
                       run->limits.message);
        content = bytes_from(words);
        state = ISOLET_CALL_FAILED;
    }
    if (state == ISOLET_CALL_FAILED) {
        reply_put_error(&reply, content);
    } else {
        TRY(json_check(content, YYJSON_TYPE_NONE, "the answer"));
        reply_put_value(&reply, content);
    }
    return calls_answer(&driver->calls, id, state, &reply);
}

isolet_status isolet_run_answer(isolet_run *run, uint64_t id, isolet_bytes value)
{
    return answer(run, id, ISOLET_CALL_ANSWERED, value);
}

isolet_status isolet_run_fail(isolet_run *run, uint64_t id, isolet_bytes message)
{
    return answer(run, id, ISOLET_CALL_FAILED, message);
}

isolet_status isolet_run_feed(isolet_run *run, isolet_bytes chunk, bool last)
{
    struct driver *driver = (struct driver *)run;
    TRY(check_python(run));
    if (!driver->is_streaming)
        return fail(ISOLET_E_STATE, "this run's source is complete");
    TRY(turn_check_source((uint64_t)driver->source_size + chunk.size, &run->limits));
    buffer_put_bytes(&driver->body, chunk);
    isolet_status status = buffer_check(&driver->body, "the source");
    buffer_truncate(&driver->body, driver->body.size);
    TRY(status);
    driver->source_size += chunk.size;
    driver->is_streaming = !last;
    return ISOLET_OK;
}

isolet_status isolet_run_dump(isolet_run *run, uint32_t flags, isolet_buffer *out)
{
    struct driver *driver = (struct driver *)run;
    TRY(check_python(run));
    const isolet_session *session = driver->session;
    if (run->result.outcome == ISOLET_OUTCOME_PAUSED && !run->failure)
        return session->version == driver->version
                   ? saved_write(session, buffer_bytes(&session->pause), flags, out)
                   : fail(ISOLET_E_STATE,
                          "this turn has been resumed since it paused; save its session instead");
    if (driver->stage != STAGE_LIVE || session->guest->state != GUEST_BLOCKED)
        return fail(ISOLET_E_STATE, "only a run that is paused or waiting can be saved");
    if (!driver->is_recorded)
        return fail(ISOLET_E_STATE, "this run keeps no journal: start it with ISOLET_RUN_SAVABLE");
    struct buffer pause = BUFFER(SIZE_MAX);
    driver_save_pause(driver, &pause);
    isolet_status status =
        buffer_check(&pause, "the waiting turn") ?: saved_write(session, buffer_bytes(&pause), flags, out);
    buffer_clear(&pause);
    return status;
}
