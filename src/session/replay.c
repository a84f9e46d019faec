#include "session/replay.h"

#include "base/error.h"
#include "engine/runtime.h"
#include "session/ending.h"
#include "session/spine.h"

#include <inttypes.h>
#include <math.h>

isolet_status replay_diverged(uint64_t turn, const char *did)
{
    return fail(ISOLET_E_DIVERGED, "the saved state cannot be rebuilt: on replay, turn %" PRIu64 " %s", turn,
                did);
}

isolet_status replay_begin(struct replay *replay, struct pool *pool, const struct history *history,
                           const isolet_limits *ceiling, enum guest_role role)
{
    *replay = (struct replay){
        .history = history,
        .ceiling = ceiling,
        .role = role,
        .cursor = {&history->journal, history->checkpoint_at},
        .turn = history->checkpoint ? history->checkpoint->turns : 0,
        .meter.budget = time_from_seconds(fmax(ceiling->replay, 2 * ceiling->cpu)),
    };
    enum slot_content content = role == GUEST_PROGRAM ? pool_content(pool) : SLOT_MAPPED;
    TRY(history_restore(history, pool, content, ceiling, &replay->guest));
    spine_keep_digests(&replay->guest->spine, true);
    clock_follow(&replay->guest->spine.clock, &replay->cursor);
    return ISOLET_OK;
}

static isolet_status begin_turn(struct replay *replay, const struct record *record)
{
    isolet_tools *tools = NULL;
    int64_t start = time_read(CLOCK_THREAD_CPUTIME_ID);
    if (record->turn.declares)
        TRY(tools_load(record->turn.tools, &tools));
    replay->turn++;
    bool is_whole = replay->cursor.at < replay->history->turn_at;
    isolet_status status =
        guest_begin(replay->guest, record, tools, replay->ceiling, is_whole ? GUEST_PROGRAM : replay->role);
    tools_release(tools);
    /* A forged turn can cost the host much, in tools and files, and the guest nothing. */
    replay->meter.used += time_read(CLOCK_THREAD_CPUTIME_ID) - start;
    if (status == ISOLET_OK || status == ISOLET_E_NOMEM)
        return status;
    return fail(ISOLET_E_SAVED, "cannot replay turn %" PRIu64 ": %s", replay->turn, error_last());
}

static isolet_status answer(struct replay *replay, const struct record *record)
{
    struct call_table *table = &replay->guest->spine.table;
    struct call *call = call_table_find(table, record->answer.handle);
    if (!call || !call_is_awaited(call) || call->checksum != record->answer.checksum)
        return replay_diverged(replay->turn, "made another tool call than before");
    return call_table_answer(table, call, record->answer.reply);
}

static isolet_status wake(struct replay *replay, const struct record *record)
{
    struct guest *guest = replay->guest;
    clock_apply(&guest->spine.clock, record);
    if (!spine_can_wake(&guest->spine) &&
        (guest->spine.block.deadline < 0 || guest->spine.block.deadline > guest->spine.clock.now.monotonic))
        return replay_diverged(replay->turn, "waited for something else than before");
    guest_wake(guest);
    return ISOLET_OK;
}

static isolet_status end_turn(struct replay *replay, const struct record *record)
{
    bool is_same = false;
    TRY(ending_compare(replay->guest, record->end.digest, &is_same));
    if (!is_same)
        return replay_diverged(replay->turn,
                               guest_lacks_memory(replay->guest)
                                   ? "passed the memory limit; load it with the limits that it had"
                                   : "gave other output, calls or another value than before");
    guest_end_turn(replay->guest);
    return ISOLET_OK;
}

static isolet_status apply(struct replay *replay, const struct record *record)
{
    enum guest_state state = replay->guest->state;
    if (record->type == RECORD_BROKEN || (state == GUEST_IDLE && record->type != RECORD_TURN))
        return fail(ISOLET_E_SAVED, "the saved journal is wrong after turn %" PRIu64, replay->turn);
    if (state == GUEST_IDLE)
        return begin_turn(replay, record);
    /* Another image may read the clock less often. */
    if (record->type == RECORD_TICK) {
        clock_apply(&replay->guest->spine.clock, record);
        return ISOLET_OK;
    }
    if (state == GUEST_FINISHED)
        return record->type == RECORD_END ? end_turn(replay, record)
                                          : replay_diverged(replay->turn, "ended sooner than before");
    if (record->type == RECORD_ANSWER)
        return answer(replay, record);
    return record->type == RECORD_WAKE ? wake(replay, record)
                                       : replay_diverged(replay->turn, "waited where it had ended before");
}

static isolet_status report_failure(const struct replay *replay)
{
    struct buffer cause = TRUSTED_BUFFER;
    ending_describe_failure(replay->guest, &cause);
    buffer_put(&cause, "", 1);
    const char *words = cause.status ? "" : cause.data;
    isolet_status status = replay->turn ? ISOLET_E_DIVERGED : ISOLET_E_IMAGE;
    if (replay->turn)
        error_set("the saved state cannot be rebuilt: on replay, turn %" PRIu64 " crashed: %s", replay->turn,
                  words);
    else
        error_set("the guest crashed while it started: %s", words);
    buffer_clear(&cause);
    return status;
}

isolet_status replay_step(struct replay *replay, isolet_run *run, bool *arrived)
{
    struct guest *guest = replay->guest;
    for (*arrived = false;;) {
        TRY(guest_run(guest, run, &replay->meter));
        if (guest->state == GUEST_FAILED)
            return report_failure(replay);
        if (replay->meter.used >= replay->meter.budget)
            return fail(ISOLET_E_LIMIT,
                        "rebuilding the state passed the replay limit of %g s in turn %" PRIu64,
                        time_to_seconds(replay->meter.budget), replay->turn);
        if (guest->state == GUEST_RUNNING)
            return ISOLET_OK;
        struct record record;
        size_t end = cursor_peek(&replay->cursor, &record);
        if (record.type == RECORD_NONE && guest->state != GUEST_FINISHED) {
            clock_follow(&guest->spine.clock, NULL);
            *arrived = true;
            return ISOLET_OK;
        }
        TRY(apply(replay, &record));
        replay->cursor.at = end;
    }
}

isolet_status replay_finish(struct replay *replay, isolet_run *run)
{
    TRY(runtime_enter());
    isolet_status status = ISOLET_OK;
    for (bool arrived = false; status == ISOLET_OK && !arrived;)
        status = replay_step(replay, run, &arrived);
    runtime_leave();
    return status;
}
