/* A session: its history, and a guest at the end of that. The guest can always be rebuilt by a replay. After
 * one under another image, the state that it reached is compared with the summary that was saved. */
#include "session/state/session.h"

#include "base/base.h"
#include "fs/mounts.h"
#include "net/network.h"
#include "run/run.h"
#include "session/state/summary.h"

#include <inttypes.h>
#include <stdlib.h>

isolet_status session_new(isolet_engine *engine, isolet_tools *tools, const isolet_limits *limits,
                          isolet_session **out)
{
    isolet_limits checked;
    TRY(limits_read(&checked, limits));
    isolet_session *session = malloc(sizeof *session);
    if (!session)
        return fail_nomem();
    *session = (isolet_session){.references = 1,
                                .engine = engine,
                                .tools = tools_retain(tools),
                                .limits = checked,
                                .env = BUFFER(SURROUNDINGS_MAX),
                                .receipts = BUFFER(SURROUNDINGS_MAX),
                                .ceiling = checked,
                                .history.journal = BUFFER(checked.journal)};
    *out = session;
    return ISOLET_OK;
}

isolet_status session_grant(isolet_session *session, const isolet_session_options *options)
{
    session->mounts = mounts_retain(options->mounts);
    session->network = network_retain(options->network);
    if (options->env_count)
        buffer_truncate(&session->env, 0);
    return env_encode(options->env, options->env_count, &session->env);
}

isolet_status session_fork(isolet_session *session, isolet_session **out)
{
    isolet_session *twin = NULL;
    TRY(session_checkpoint(session, 0));
    TRY(session_new(session->engine, session->tools, &session->limits, &twin));
    twin->ceiling = session->ceiling;
    twin->allows_divergence = session->allows_divergence;
    twin->version = session->version;
    twin->pause = buffer_copy(buffer_bytes(&session->pause));
    twin->summary = buffer_copy(buffer_bytes(&session->summary));
    twin->mounts = mounts_retain(session->mounts);
    twin->network = network_retain(session->network);
    buffer_put_bytes(&twin->env, buffer_bytes(&session->env));
    buffer_put_bytes(&twin->receipts, buffer_bytes(&session->receipts));
    isolet_status status = history_share(&session->history, &twin->history);
    if (twin->pause.status || twin->summary.status || twin->env.status || twin->receipts.status)
        status = fail_nomem();
    if (status == ISOLET_OK)
        *out = twin;
    else
        session_release(twin);
    return status;
}

isolet_status session_drop_guest(isolet_session *session)
{
    struct guest *guest = session->guest;
    session->guest = NULL;
    return guest_free(guest);
}

void session_check_guest(isolet_session *session)
{
    if (session->guest && guest_is_lost(session->guest, true))
        session_drop_guest(session);
}

void session_release(isolet_session *session)
{
    if (!session || atomic_fetch_sub(&session->references, 1) > 1)
        return;
    session_drop_guest(session);
    history_clear(&session->history);
    buffer_clear(&session->pause);
    buffer_clear(&session->summary);
    buffer_clear(&session->warning);
    buffer_clear(&session->env);
    buffer_clear(&session->receipts);
    mounts_release(session->mounts);
    network_release(session->network);
    tools_release(session->tools);
    free(session);
}

isolet_status session_check_free(const isolet_session *session)
{
    return session->is_busy ? fail(ISOLET_E_STATE, "the session is in the middle of a turn") : ISOLET_OK;
}

isolet_status session_checkpoint(isolet_session *session, int patience)
{
    if (!session->guest || session->guest->state != GUEST_IDLE)
        return ISOLET_OK;
    isolet_status status = history_checkpoint(&session->history, session->guest, &session->ceiling, patience);
    return status && guest_is_lost(session->guest, false) ? session_drop_guest(session) : status;
}

/* Whoever loads it under another image is then warned. */
static isolet_status lose_summary(isolet_session *session)
{
    buffer_clear(&session->summary);
    session->summary = buffer_copy((isolet_bytes){&(char){COVERS_NOTHING}, 1});
    return buffer_check(&session->summary, "the summary");
}

isolet_status session_summarize(isolet_session *session)
{
    /* One that has not run since it was loaded keeps what it came with, even if that is nothing. */
    if (session->summary.size || history_is_foreign(&session->history) ||
        !(session->guest || session->version))
        return ISOLET_OK;
    if (!session->is_busy)
        session_check_guest(session);
    isolet_status status = session->guest ? ISOLET_OK : session_rebuild(session);
    /* A dump that cannot be checked is better than none. */
    if (!session->guest)
        return status == ISOLET_E_LIMIT || status == ISOLET_E_DIVERGED ? lose_summary(session) : status;
    enum guest_state before = session->guest->state;
    status = summary_take(session->guest, &session->summary);
    /* A turn in progress deals with a broken guest itself. */
    return (session->guest->state == before || session->is_busy ? ISOLET_OK : session_drop_guest(session))
               ?: status;
}

void session_roll_back(isolet_session *session)
{
    if (session->history.journal.size && history_is_foreign(&session->history))
        lose_summary(session);
    else if (session->history.journal.size)
        buffer_clear(&session->summary);
    history_roll_back(&session->history);
    buffer_clear(&session->pause);
}

/* ---- Getting a guest ---- */

isolet_status session_begin_replay(isolet_session *session, struct replay *replay)
{
    TRY(replay_begin(replay, session->engine->pool, &session->history, &session->ceiling, GUEST_PROGRAM));
    replay->allows_divergence = session->allows_divergence;
    return ISOLET_OK;
}

/* Returns the buffer, with the start of one more clause in it. */
static struct buffer *add_clause(struct buffer *warning)
{
    buffer_printf(warning,
                  warning->size ? "; " : "the state was saved under another image, and may have changed: ");
    return warning;
}

static void warn_of_turns(const struct replay *replay, struct buffer *warning)
{
    uint64_t count = replay->differing_count;
    if (count == 0)
        return;
    buffer_printf(add_clause(warning), "on replay, turn%s ", count > 1 ? "s" : "");
    for (size_t i = 0; i < size_min(count, DIFFERING_MAX); i++)
        buffer_printf(warning, "%s%" PRIu64, i ? ", " : "", replay->differing[i]);
    if (count > DIFFERING_MAX)
        buffer_printf(warning, " and %" PRIu64 " more", count - DIFFERING_MAX);
    buffer_printf(warning, " ended otherwise than before, or may have");
}

static isolet_status compare_summaries(const isolet_session *session, isolet_bytes now,
                                       struct buffer *warning)
{
    isolet_bytes before = buffer_bytes(&session->summary);
    struct buffer names = TRUSTED_BUFFER;
    isolet_status status = summary_compare(before, now, &names) ?: buffer_check(&names, "the names");
    if (status == ISOLET_OK && names.size && !session->allows_divergence)
        status = fail(ISOLET_E_DIVERGED,
                      "the saved state cannot be rebuilt: on replay, it differs in %.*s" ADVICE_ON_DIVERGENCE,
                      (int)names.size, names.data);
    if (names.size)
        buffer_printf(add_clause(warning), "it differs in %.*s", (int)names.size, names.data);
    if (summary_coverage(before) != COVERS_ALL || summary_coverage(now) != COVERS_ALL)
        buffer_printf(
            add_clause(warning), "its variables could not be checked%s",
            summary_coverage(before) == COVERS_NOTHING ? "" : ", which needs a newer guest in both images");
    buffer_clear(&names);
    return status;
}

static isolet_status set_warning(isolet_session *session, const struct buffer *warning)
{
    TRY(buffer_check(warning, "the warning"));
    if (warning->size == 0)
        return ISOLET_OK;
    error_set("%.*s", (int)warning->size, warning->data); /* which makes one clean line of it */
    buffer_clear(&session->warning);
    session->warning = buffer_copy((isolet_bytes){error_last(), strlen(error_last()) + 1});
    return buffer_check(&session->warning, "the warning");
}

/* If the state is as it was, or may differ, the history becomes this image's. */
static isolet_status naturalize(isolet_session *session, const struct replay *replay)
{
    struct buffer summary = {0};
    struct buffer warning = TRUSTED_BUFFER;
    enum guest_state before = replay->guest->state;
    isolet_status status = ISOLET_OK;
    buffer_put_bytes(&warning, bytes_from(session->warning.data));
    warn_of_turns(replay, &warning);
    if (session->summary.size)
        status = summary_take(replay->guest, &summary)
                     ?: compare_summaries(session, buffer_bytes(&summary), &warning);
    if (guest_is_lost(replay->guest, false))
        status = fail(ISOLET_E_SYSTEM, "the state cannot be checked: its worker process ended");
    if (status == ISOLET_OK && replay->guest->state != before)
        status = replay_diverged(replay->turn, "left the interpreter broken");
    status = status ?: set_warning(session, &warning);
    buffer_clear(&warning);
    buffer_clear(status == ISOLET_OK ? &session->summary : &summary);
    TRY(status);
    session->summary = summary;
    *session->history.image = '\0';
    if (replay->last_differing > session->history.excused)
        session->history.excused = replay->last_differing;
    if (replay->base)
        history_set_checkpoint(&session->history, checkpoint_retain(replay->base));
    return ISOLET_OK;
}

isolet_status session_adopt(isolet_session *session, struct replay *replay)
{
    if (replay->guest->state != (session->pause.size ? GUEST_BLOCKED : GUEST_IDLE))
        return replay_diverged(replay->turn, "did not stop where it had before");
    if (session->pause.size && spine_digest(&replay->guest->spine) != session_open_pause(session).digest)
        TRY(replay_judge_ending(replay, "gave other output or made other calls before it paused"));
    if (history_is_foreign(&session->history))
        TRY(naturalize(session, replay));
    session->guest = replay->guest;
    replay->guest = NULL;
    session->history.cost = replay->meter.used;
    return replay_end(replay);
}

bool session_gives_up_pause(isolet_session *session, isolet_status status, uint64_t turn)
{
    if (status != ISOLET_E_DIVERGED || !session->allows_divergence || turn <= session->history.turns)
        return false;
    struct buffer warning = TRUSTED_BUFFER;
    buffer_put_bytes(&warning, bytes_from(session->warning.data));
    buffer_printf(add_clause(&warning),
                  "the paused turn did not come to the same calls, and was rolled back");
    bool is_noted = set_warning(session, &warning) == ISOLET_OK;
    buffer_clear(&warning);
    return is_noted;
}

isolet_status session_rebuild(isolet_session *session)
{
    struct replay replay = {0};
    isolet_run run = RUN_BARE(FOREVER);
    isolet_status status = session_begin_replay(session, &replay) ?: replay_finish(&replay, &run);
    status = status ?: session_adopt(session, &replay);
    TRY(replay_end(&replay));
    if (!session_gives_up_pause(session, status, replay.turn))
        return status;
    session_roll_back(session);
    return session_rebuild(session);
}

/* ---- A pause ---- */

static int64_t read_time(struct reader *reader)
{
    return (int64_t)size_min(reader_number(reader), FOREVER);
}

struct pause session_open_pause(const isolet_session *session)
{
    struct pause pause = {.calls = {buffer_bytes(&session->pause), false}};
    pause.limits = limits_load(&pause.calls, &session->ceiling);
    pause.cpu = read_time(&pause.calls);
    pause.wall = read_time(&pause.calls);
    pause.digest = reader_number(&pause.calls);
    return pause;
}

uint64_t pause_size_max(const isolet_limits *ceiling)
{
    return buffer_bound(ceiling->journal, 1, PAUSE_MESSAGES * ceiling->message + PAUSE_SLACK);
}
