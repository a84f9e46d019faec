/* The public functions for Python: tools, mounts, runs, sessions and saved state. A single run is the only
 * turn of a session that the caller never sees, so both start in the same way. */
#include "base/base.h"
#include "fs/mounts.h"
#include "net/network.h"
#include "os/os.h"
#include "session/driver.h"
#include "session/state/saved.h"

#include <inttypes.h>

/* ---- Tools ---- */

isolet_status isolet_tools_new(isolet_tools **out)
{
    return tools_new(out);
}

isolet_status isolet_tools_add(isolet_tools *tools, const isolet_tool *tool)
{
    isolet_tool given = ISOLET_TOOL_INIT;
    TRY(options_read(&given, tool, "isolet_tool"));
    return tools_add(tools, &given);
}

void isolet_tools_free(isolet_tools *tools)
{
    tools_release(tools);
}

/* ---- Mounts ---- */

isolet_status isolet_mounts_new(const isolet_mount *list, size_t count, isolet_mounts **out)
{
    return mounts_new(list, count, out);
}

void isolet_mounts_free(isolet_mounts *mounts)
{
    mounts_release(mounts);
}

isolet_status isolet_mounts_apply(isolet_mounts *mounts, isolet_bytes changes, isolet_session *session,
                                  uint32_t flags)
{
    TRY(session ? session_check_free(session) : ISOLET_OK);
    return mounts_apply(mounts, changes, flags & ISOLET_APPLY_FORCE, session ? &session->receipts : NULL);
}

/* ---- Starting and resuming a turn ---- */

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
    driver->time_source = (struct time_source){options->clock, options->clock_context};
    driver->mounts = mounts_retain(options->mounts ?: session->mounts);
    driver->network = network_retain(options->network ?: session->network);
    calls_init(&driver->calls, run, options->tools ?: session->tools,
               !(options->flags & ISOLET_RUN_NO_EARLY_READS), driver->network && driver->network->is_early,
               session->ceiling.calls);
    driver->is_recorded = !is_single || (options->flags & ISOLET_RUN_SAVABLE) || driver->calls.reads_early ||
                          driver->calls.tools->any_pauses;
    return ISOLET_OK;
}

static isolet_status hand_out_run(struct driver *driver, isolet_status status, isolet_run **out)
{
    if (status != ISOLET_OK) {
        isolet_run_free(&driver->run);
        return status;
    }
    driver->version = ++driver->session->version;
    limits_raise(&driver->session->ceiling, &driver->run.limits);
    *out = &driver->run;
    return ISOLET_OK;
}

const char *isolet_returns_name(isolet_returns returns)
{
    static const char *const names[] = {"value", "text", "brief", "nothing", "display"};
    return (size_t)returns < COUNT_OF(names) ? names[returns] : NULL;
}

static isolet_status needs_newer_guest(const struct pool *pool, const char *option)
{
    return fail(ISOLET_E_ARGUMENT, "the option %s needs a newer guest than that of %s: make the image again",
                option, pool->path);
}

/* An older guest gives the value, which will do for a brief one. The journal must then say so. */
static isolet_status fit_to_guest(const struct driver *driver, isolet_run_options *options)
{
    const struct pool *pool = driver->session->engine->pool;
    if (options->returns > ISOLET_RETURNS_DISPLAY)
        return fail(ISOLET_E_ARGUMENT, "the option returns cannot be %" PRIu64, options->returns);
    if (!pool->is_first_release)
        return ISOLET_OK;
    if (options->returns == ISOLET_RETURNS_BRIEF)
        options->returns = ISOLET_RETURNS_VALUE;
    const struct {
        const char *name;
        bool is_given;
    } newer[] = {
        {"returns", options->returns != ISOLET_RETURNS_VALUE},
        {"frames", options->flags & ISOLET_RUN_FRAMES},
        {"wide_maxsize", options->flags & ISOLET_RUN_WIDE_MAXSIZE},
        {"stdin", options->input.size > 0},
        {"env", options->env_count || driver->session->env.size},
        {"network", driver->network != NULL},
    };
    for (size_t i = 0; i < COUNT_OF(newer); i++)
        if (newer[i].is_given)
            return needs_newer_guest(pool, newer[i].name);
    return ISOLET_OK;
}

static isolet_status encode_turn(struct driver *driver, const isolet_run_options *options)
{
    const isolet_session *session = driver->session;
    const isolet_limits *limits = &driver->run.limits;
    struct buffer env = BUFFER(limits->message);
    if (session->env.size)
        buffer_put_bytes(&env, buffer_bytes(&session->env));
    isolet_status status = env_encode(options->env, options->env_count, &env);
    const struct surroundings around = {
        buffer_bytes(&env), driver->mounts ? buffer_bytes(&driver->mounts->declared) : LITERAL(""),
        buffer_bytes(&session->receipts), driver->network != NULL};
    driver->body = BUFFER(turn_size_max(options, &around, limits));
    status = status
                 ?: turn_encode(&driver->body, options, &around, limits,
                                driver->is_single ? 0 : session->history.turns + 1);
    buffer_clear(&env);
    return status;
}

static isolet_status describe_turn(struct driver *driver, isolet_run_options *options)
{
    const isolet_session *session = driver->session;
    const isolet_limits *limits = &driver->run.limits;
    if (limits->memory < session->engine->pool->info.initial_memory)
        return fail(ISOLET_E_ARGUMENT,
                    "the memory limit of %" PRIu64 " bytes is below the %" PRIu64 " (%g MiB) that "
                    "Python starts with",
                    limits->memory, session->engine->pool->info.initial_memory,
                    (double)session->engine->pool->info.initial_memory / (1 << 20));
    TRY(fit_to_guest(driver, options));
    if (options->flags & ISOLET_RUN_SEEDED)
        driver->seed = sha256_of((isolet_bytes){(const char *)&options->seed, sizeof options->seed});
    else if (!os_random(&driver->seed, sizeof driver->seed))
        return fail(ISOLET_E_SYSTEM, "cannot get random bytes: %m");
    driver->is_streaming = options->flags & ISOLET_RUN_STREAMED_SOURCE;
    driver->source_size = options->source.size;
    return encode_turn(driver, options);
}

static isolet_status start(isolet_session *session, isolet_run_options *options, bool is_single,
                           isolet_run **out)
{
    struct driver *driver = NULL;
    TRY(driver_new(session, options, &session->limits, is_single, &driver));
    return hand_out_run(driver, describe_turn(driver, options), out);
}

static isolet_status resume(isolet_session *session, const isolet_run_options *options, bool is_single,
                            isolet_run **out)
{
    struct driver *driver = NULL;
    if (!session->pause.size)
        return fail(ISOLET_E_STATE, "nothing is paused, so there is nothing to resume");
    struct pause pause = session_open_pause(session);
    TRY(driver_new(session, options, &pause.limits, is_single, &driver));
    driver->is_resumed = driver->is_recorded = true;
    driver->run.cpu.used = pause.cpu;
    driver->wall_spent = pause.wall;
    return hand_out_run(driver, calls_load(&driver->calls, &pause.calls), out);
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
    session_release(session);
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
    session->allows_divergence = chosen.flags & ISOLET_RUN_ALLOW_DIVERGENCE;
    isolet_status status = resume(session, &chosen, true, out);
    session_release(session);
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

/* ---- A turn in progress ---- */

static isolet_status check_python(const isolet_run *run)
{
    return run->kind == &driver_kind ? ISOLET_OK : fail(ISOLET_E_STATE, "only a run of Python can do this");
}

static isolet_status answer(isolet_run *run, uint64_t id, isolet_call_state state, isolet_bytes content,
                            const char *type)
{
    struct driver *driver = (struct driver *)run;
    TRY(check_python(run));
    return calls_answer(&driver->calls, id, state, content, type);
}

isolet_status isolet_run_answer(isolet_run *run, uint64_t id, isolet_bytes value)
{
    return answer(run, id, ISOLET_CALL_ANSWERED, value, NULL);
}

isolet_status isolet_run_fail(isolet_run *run, uint64_t id, isolet_bytes message)
{
    return answer(run, id, ISOLET_CALL_FAILED, message, NULL);
}

isolet_status isolet_run_fail_as(isolet_run *run, uint64_t id, const char *type, isolet_bytes message)
{
    return answer(run, id, ISOLET_CALL_FAILED, message, type);
}

isolet_status isolet_run_defer(isolet_run *run, uint64_t id)
{
    struct driver *driver = (struct driver *)run;
    TRY(check_python(run));
    if (!driver->is_recorded)
        return fail(ISOLET_E_STATE, "this run keeps no journal: start it with ISOLET_RUN_SAVABLE");
    return calls_defer(&driver->calls, id);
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

static isolet_status dump(isolet_session *session, isolet_bytes pause, isolet_bytes earlier, uint32_t flags,
                          isolet_buffer *out)
{
    /* Without a checkpoint, any dump holds the whole history. */
    if (!session->history.is_partial && !((flags & ISOLET_DUMP_NOT_PORTABLE) && session->history.checkpoint))
        TRY(session_summarize(session));
    return saved_write(session, pause, earlier, flags, out);
}

isolet_status isolet_run_dump(isolet_run *run, uint32_t flags, isolet_buffer *out)
{
    struct driver *driver = (struct driver *)run;
    TRY(check_python(run));
    isolet_session *session = driver->session;
    if (run->result.outcome == ISOLET_OUTCOME_PAUSED && !run->failure)
        return session->version == driver->version
                   ? dump(session, buffer_bytes(&session->pause), LITERAL(""), flags, out)
                   : fail(ISOLET_E_STATE,
                          "this turn has been resumed since it paused; save its session instead");
    if (driver->stage != STAGE_LIVE || session->guest->state != GUEST_BLOCKED)
        return fail(ISOLET_E_STATE, "only a run that is paused or waiting can be saved");
    if (!driver->is_recorded)
        return fail(ISOLET_E_STATE, "this run keeps no journal: start it with ISOLET_RUN_SAVABLE");
    struct buffer pause = driver_save_pause(driver);
    isolet_status status = buffer_check(&pause, "the waiting turn")
                               ?: dump(session, buffer_bytes(&pause), LITERAL(""), flags, out);
    buffer_clear(&pause);
    buffer_clear(&session->summary); /* the run goes on */
    return status;
}

/* ---- Sessions ---- */

static isolet_status hand_out_session(isolet_session *session, isolet_status status, isolet_session **out)
{
    if (status != ISOLET_OK) {
        session_release(session);
        return status;
    }
    engine_retain(session->engine);
    *out = session;
    return ISOLET_OK;
}

void isolet_session_free(isolet_session *session)
{
    if (!session)
        return;
    isolet_engine *engine = session->engine;
    session_release(session);
    isolet_engine_free(engine);
}

isolet_status isolet_session_new(isolet_engine *engine, const isolet_session_options *options,
                                 isolet_session **out)
{
    isolet_session_options chosen = ISOLET_SESSION_OPTIONS_INIT;
    TRY(options_read(&chosen, options, "isolet_session_options"));
    isolet_session *session = NULL;
    TRY(session_new(engine, chosen.tools, chosen.limits, &session));
    return hand_out_session(session, session_grant(session, &chosen), out);
}

bool isolet_session_is_paused(const isolet_session *session)
{
    return session->pause.size && !session->is_busy;
}

bool isolet_session_is_portable(const isolet_session *session)
{
    return !session->history.is_partial;
}

const char *isolet_session_warning(const isolet_session *session)
{
    return session->warning.data;
}

isolet_status isolet_session_fork(isolet_session *session, isolet_session **out)
{
    isolet_session *twin = NULL;
    TRY(session_check_free(session));
    TRY(session_fork(session, &twin));
    return hand_out_session(twin, ISOLET_OK, out);
}

static isolet_status files_of(isolet_session *session, const struct wasi **out)
{
    TRY(session_check_free(session));
    TRY(session->guest ? ISOLET_OK : session_rebuild(session));
    *out = session->guest->instance->isolate.wasi;
    return ISOLET_OK;
}

isolet_status isolet_session_files(isolet_session *session, isolet_buffer *out)
{
    const struct wasi *wasi = NULL;
    struct buffer list = TRUSTED_BUFFER; /* the count of files and the length of a path are bounded */
    TRY(files_of(session, &wasi));
    wasi_list_files(wasi, &list);
    return buffer_finish(&list, "the list of files", out);
}

isolet_status isolet_session_read(isolet_session *session, const char *path, isolet_buffer *out)
{
    const struct wasi *wasi = NULL;
    struct buffer content = BUFFER(files_ceiling(&session->ceiling));
    TRY(files_of(session, &wasi));
    if (!path || !wasi_read_file(wasi, path, &content))
        return fail(ISOLET_E_ARGUMENT, "the session has no file \"%.200s\"", bytes_from(path).data);
    return buffer_finish(&content, "the file", out);
}

isolet_status isolet_session_changes(isolet_session *session, isolet_buffer *out)
{
    const struct wasi *wasi = NULL;
    struct buffer changes = run_changes_buffer(files_ceiling(&session->ceiling));
    TRY(files_of(session, &wasi));
    isolet_status status =
        wasi_mount_changes(wasi, true, &changes) ?: buffer_finish(&changes, "the list of changes", out);
    buffer_clear(&changes);
    return status;
}

isolet_status isolet_session_dump(isolet_session *session, uint32_t flags, isolet_buffer *out)
{
    TRY(session_check_free(session));
    TRY(session_checkpoint(session, flags & ISOLET_DUMP_NOT_PORTABLE ? 0 : 1));
    return dump(session, buffer_bytes(&session->pause), LITERAL(""), flags, out);
}

isolet_status isolet_session_dump_after(isolet_session *session, isolet_bytes earlier, uint32_t flags,
                                        isolet_buffer *out)
{
    TRY(session_check_free(session));
    TRY(session_checkpoint(session, PATIENCE));
    return dump(session, buffer_bytes(&session->pause), earlier, flags, out);
}

uint64_t isolet_dump_max(const isolet_limits *limits)
{
    isolet_limits checked;
    return limits_read(&checked, limits) == ISOLET_OK ? saved_size_max(&checked) : 0;
}

isolet_status isolet_session_load(isolet_engine *engine, isolet_bytes saved,
                                  const isolet_session_options *options, isolet_session **out)
{
    isolet_session_options chosen = ISOLET_SESSION_OPTIONS_INIT;
    isolet_session *session = NULL;
    TRY(options_read(&chosen, options, "isolet_session_options"));
    TRY(saved_read(engine, saved, chosen.tools, chosen.limits, &session));
    session->allows_divergence = chosen.flags & ISOLET_SESSION_ALLOW_DIVERGENCE;
    isolet_status status = session_grant(session, &chosen);
    if (status == ISOLET_OK && !(chosen.flags & ISOLET_SESSION_LAZY))
        status = session_rebuild(session);
    return hand_out_session(session, status, out);
}
