/* A guest is determined by its image and its journal, so a replay runs a new guest and gives it the recorded
 * answers and times. No tool is called, and no output repeats. Rollback, fork, loading and scouts all get
 * their guest like this.
 *
 * Under another image a turn may go otherwise. If it had failed, the image may have what it failed for, so
 * the replay starts again and stops that turn where it failed. Any other difference is an error, unless the
 * caller allows it or format 1 cannot tell whether it matters. The turn then takes what the journal has for
 * it, and ends where that does. */
#include "session/state/replay.h"

#include "base/base.h"
#include "engine/runtime.h"

#include <inttypes.h>
#include <math.h>

/* A status that only this file sees: the turn is to be replayed again, and stopped where it failed. */
#define STOP_TURN ((isolet_status)(ISOLET_E_CONFLICT + 1))

enum { LOSSES_MAX = 3 };

/* ---- Starting ---- */

static uint64_t base_turns(const struct replay *replay)
{
    return replay->base ? replay->base->turns : 0;
}

static void open_next_journal(struct replay *replay)
{
    const struct history *history = replay->history;
    const struct buffer *const *journals = (const struct buffer *const *)replay->journals.data;
    replay->cursor = (struct cursor){replay->turn < history->turns
                                         ? journals[replay->turn - history_checkpoint_turns(history)]
                                         : &history->journal,
                                     0};
}

static isolet_status start_from_base(struct replay *replay)
{
    enum slot_content content = replay->role == GUEST_PROGRAM ? pool_content(replay->pool) : SLOT_MAPPED;
    TRY(checkpoint_restore(replay->base, replay->pool, content, replay->ceiling, &replay->guest));
    replay->turn = base_turns(replay);
    replay->failure.type = RECORD_NONE;
    open_next_journal(replay);
    spine_keep_digests(&replay->guest->spine, true);
    clock_follow(&replay->guest->spine.clock, &replay->cursor);
    return ISOLET_OK;
}

isolet_status replay_begin(struct replay *replay, struct pool *pool, const struct history *history,
                           const isolet_limits *ceiling, enum guest_role role)
{
    *replay = (struct replay){
        .pool = pool,
        .history = history,
        .ceiling = ceiling,
        .role = role,
        .base = checkpoint_retain(history->checkpoint),
        .meter.budget = time_from_seconds(fmax(ceiling->replay, 2 * ceiling->cpu)),
    };
    isolet_status status =
        history_list(history, base_turns(replay), &replay->journals) ?: start_from_base(replay);
    if (status != ISOLET_OK)
        replay_end(replay);
    return status;
}

static isolet_status drop_guest(struct replay *replay)
{
    struct guest *guest = replay->guest;
    replay->guest = NULL;
    return guest_free(guest);
}

isolet_status replay_end(struct replay *replay)
{
    checkpoint_release(replay->base);
    replay->base = NULL;
    buffer_clear(&replay->journals);
    return drop_guest(replay);
}

/* ---- Judging a difference ---- */

isolet_status replay_diverged(uint64_t turn, const char *did)
{
    return fail(ISOLET_E_DIVERGED, "the saved state cannot be rebuilt: on replay, turn %" PRIu64 " %s", turn,
                did);
}

static bool can_stop(const struct replay *replay)
{
    return replay->failure.type == RECORD_FAILURE && replay->stopped_turn != replay->turn;
}

/* Whether that release's guest first ran this turn. Format 1's digests change with an address, and that guest
 * does not say where a turn failed. */
static bool is_of_first_release(const struct replay *replay)
{
    return !(replay->flags & TURN_KEEPS_VARIABLES);
}

/* Under the same image, a turn that was let to differ does so again. Under another it may differ in a new
 * way. */
static isolet_status judge(struct replay *replay, const char *did, bool is_unjudgeable)
{
    bool is_excused = replay->turn <= replay->history->excused;
    if (!history_is_foreign(replay->history))
        return is_excused ? ISOLET_OK : replay_diverged(replay->turn, did);
    if (!replay->allows_divergence && !is_unjudgeable && !is_excused) {
        replay_diverged(replay->turn, did);
        return fail(ISOLET_E_DIVERGED, "%s" ADVICE_ON_DIVERGENCE, error_last());
    }
    if (replay->turn <= replay->last_differing)
        return ISOLET_OK;
    if (replay->differing_count < DIFFERING_MAX)
        replay->differing[replay->differing_count] = replay->turn;
    replay->differing_count++;
    replay->last_differing = replay->turn;
    return ISOLET_OK;
}

/* The summary will tell whether a turn that has been excused once has changed the state. */
isolet_status replay_judge_ending(struct replay *replay, const char *did)
{
    return replay->turn <= replay->history->excused ? ISOLET_OK
                                                    : judge(replay, did, is_of_first_release(replay));
}

/* The guest does not ask for what the journal has next. It may have got past the place where it had failed.
 */
static isolet_status judge_call(struct replay *replay, const char *did, bool is_unjudgeable)
{
    return can_stop(replay) ? STOP_TURN : judge(replay, did, is_unjudgeable);
}

static isolet_status judge_course(struct replay *replay, const char *did)
{
    return can_stop(replay) ? STOP_TURN : replay_judge_ending(replay, did);
}

/* ---- Following the records ---- */

static struct record last_record(struct cursor cursor)
{
    struct record record;
    do
        cursor.at = cursor_peek(&cursor, &record);
    while (record.type != RECORD_NONE && record.type != RECORD_BROKEN && !record_ends_turn(&record));
    return record;
}

static isolet_status begin_turn(struct replay *replay, const struct record *record)
{
    isolet_tools *tools = NULL;
    int64_t start = time_read(CLOCK_THREAD_CPUTIME_ID);
    if (record->turn.flags & TURN_DECLARES)
        TRY(tools_load(record->turn.tools, &tools));
    bool is_whole = replay->turn++ < replay->history->turns;
    replay->flags = record->turn.flags;
    spine_forget_hint(&replay->guest->spine, HINT_ORDERED);
    replay->turn_began = replay->meter.used;
    if (history_is_foreign(replay->history) && !replay->guest->pool->is_first_release)
        replay->failure = last_record(replay->cursor);
    isolet_status status =
        guest_begin(replay->guest, record, tools, replay->ceiling, is_whole ? GUEST_PROGRAM : replay->role,
                    replay->stopped_turn == replay->turn ? &replay->failure : NULL);
    tools_release(tools);
    /* A forged turn can cost the host much, in tools and files, and the guest nothing. */
    replay->meter.used += time_read(CLOCK_THREAD_CPUTIME_ID) - start;
    if (status == ISOLET_OK || status == ISOLET_E_NOMEM)
        return status;
    return fail(ISOLET_E_SAVED, "cannot replay turn %" PRIu64 ": %s", replay->turn, error_last());
}

/* Looks through the whole turn for the answer to a call like this one. */
static bool find_answer(struct replay *replay, const struct call *call, isolet_bytes *reply)
{
    struct cursor cursor = {replay->cursor.journal, 0};
    struct record record;
    int64_t start = time_read(CLOCK_THREAD_CPUTIME_ID);
    bool is_found = false;
    do {
        cursor.at = cursor_peek(&cursor, &record);
        is_found = record.type == RECORD_ANSWER && record.answer.checksum == call->checksum;
    } while (!is_found && record.type != RECORD_NONE && record.type != RECORD_BROKEN);
    replay->meter.used += time_read(CLOCK_THREAD_CPUTIME_ID) - start;
    *reply = is_found ? record.answer.reply : *reply;
    return is_found;
}

static isolet_status give_answer(struct replay *replay, const struct record *record)
{
    struct call_table *table = &replay->guest->spine.table;
    isolet_bytes reply = record->answer.reply;
    if (replay->guest->state == GUEST_FINISHED)
        return judge_call(replay, "ended sooner than before", false);
    struct call *call = call_table_match(table, record->answer.handle, record->answer.checksum);
    if (call)
        return call_table_answer(table, call, reply);
    call = call_table_find(table, record->answer.handle);
    call = call && call_is_awaited(call) ? call : NULL;
    bool has_moved = call && find_answer(replay, call, &reply);
    TRY(judge_call(replay, "made another tool call than before", has_moved && is_of_first_release(replay)));
    return call ? call_table_answer(table, call, reply) : ISOLET_OK;
}

static isolet_status wake(struct replay *replay, const struct record *record)
{
    struct guest *guest = replay->guest;
    clock_apply(&guest->spine.clock, record);
    if (guest->state == GUEST_FINISHED)
        return judge_course(replay, "ended sooner than before");
    if (!spine_can_wake(&guest->spine) &&
        (guest->spine.block.deadline < 0 || guest->spine.block.deadline > guest->spine.clock.now.monotonic))
        return judge_course(replay, "waited for something else than before");
    guest_wake(guest);
    return ISOLET_OK;
}

static isolet_status cut_turn(struct replay *replay)
{
    TRY(judge_course(replay, "waited where it had ended before"));
    spine_cut_turn(&replay->guest->spine);
    guest_wake(replay->guest);
    return ISOLET_OK;
}

/* No later replay under this image has to stop that turn again, since it starts after it. */
static isolet_status move_base(struct replay *replay)
{
    struct checkpoint *checkpoint = NULL;
    int64_t start = time_read(CLOCK_THREAD_CPUTIME_ID);
    TRY(checkpoint_take(replay->guest, replay->ceiling, replay->turn, &checkpoint));
    checkpoint_release(replay->base);
    replay->base = checkpoint;
    replay->meter.used += time_read(CLOCK_THREAD_CPUTIME_ID) - start;
    return ISOLET_OK;
}

/* The first release's `as_completed` went by addresses, and its random bytes depended on the image. */
static bool may_differ_unseen(const struct replay *replay)
{
    const struct spine *spine = &replay->guest->spine;
    return history_is_foreign(replay->history) && is_of_first_release(replay) &&
           ((spine->hints & HINT_ORDERED) ||
            ((replay->flags & TURN_STREAM_GUESSED) && spine->random.was_drawn));
}

static isolet_status end_turn(struct replay *replay, const struct record *record)
{
    enum likeness likeness = ENDED_ALIKE;
    TRY(ending_compare(replay->guest, record, &likeness));
    if (likeness == ENDED_ELSEWHERE)
        TRY(judge_course(replay, "did not fail where it had before"));
    if (likeness == ENDED_OTHERWISE || may_differ_unseen(replay))
        TRY(replay_judge_ending(replay, "gave other output, calls or another value than before"));
    guest_end_turn(replay->guest);
    replay->failure.type = RECORD_NONE;
    open_next_journal(replay);
    return replay->stopped_turn == replay->turn ? move_base(replay) : ISOLET_OK;
}

static isolet_status change_limits(struct replay *replay, const struct record *record)
{
    isolet_limits limits = limits_load(&(struct reader){record->limits.saved, false}, NULL);
    guest_set_limits(replay->guest, &limits, replay->ceiling);
    return ISOLET_OK;
}

/* `end` is where the record ends. */
static isolet_status follow(struct replay *replay, const struct record *record, size_t end)
{
    enum guest_state state = replay->guest->state;
    bool ends_turn = record_ends_turn(record);
    if (record->type == RECORD_BROKEN || (state == GUEST_IDLE) != (record->type == RECORD_TURN) ||
        (ends_turn && replay->turn > replay->history->turns))
        return fail(ISOLET_E_SAVED, "the saved journal is wrong after turn %" PRIu64, replay->turn);
    if (ends_turn)
        return state == GUEST_FINISHED ? end_turn(replay, record) : cut_turn(replay);
    replay->cursor.at = end;
    switch (record->type) {
    case RECORD_TURN:
        return begin_turn(replay, record);
    case RECORD_TICK: /* another image may read the clock less often */
        clock_apply(&replay->guest->spine.clock, record);
        return ISOLET_OK;
    case RECORD_SIGHT: /* the guest has found it by its question */
        return ISOLET_OK;
    case RECORD_ANSWER:
        return give_answer(replay, record);
    case RECORD_WAKE:
        return wake(replay, record);
    case RECORD_LIMITS:
        return change_limits(replay, record);
    default:
        return replay_diverged(replay->turn, "ended sooner than before");
    }
}

/* ---- Running ---- */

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

static isolet_status check_guest(const struct replay *replay)
{
    const struct guest *guest = replay->guest;
    const isolet_limits *had = &guest->spine.limits;
    const char *limit = guest_overspent(guest, replay->ceiling);
    /* Twice what it was allowed, since this host may be slower. */
    bool runs_on = replay->meter.used - replay->turn_began > 2 * time_from_seconds(had->cpu);
    if (can_stop(replay) && (limit || runs_on || guest->state == GUEST_FAILED))
        return STOP_TURN;
    if (limit)
        return fail(ISOLET_E_DIVERGED,
                    "the saved state cannot be rebuilt: on replay, turn %" PRIu64
                    " passed the %s limit; load it with the limits that it had (memory %" PRIu64
                    ", files %" PRIu64 ", message %" PRIu64 ")",
                    replay->turn, limit, had->memory, had->files, had->message);
    if (guest->state == GUEST_FAILED)
        return report_failure(replay);
    if (replay->meter.used >= replay->meter.budget)
        return fail(ISOLET_E_LIMIT, "rebuilding the state passed the replay limit of %g s in turn %" PRIu64,
                    time_to_seconds(replay->meter.budget), replay->turn);
    return ISOLET_OK;
}

static isolet_status advance(struct replay *replay, isolet_run *run, bool *arrived)
{
    struct guest *guest = replay->guest;
    for (*arrived = false;;) {
        TRY(guest_run(guest, run, &replay->meter));
        TRY(check_guest(replay));
        if (guest->state == GUEST_RUNNING)
            return ISOLET_OK;
        struct record record;
        size_t end = cursor_peek(&replay->cursor, &record);
        if (record.type == RECORD_NONE && guest->state != GUEST_FINISHED) {
            clock_follow(&guest->spine.clock, NULL);
            *arrived = true;
            return ISOLET_OK;
        }
        TRY(follow(replay, &record, end));
    }
}

isolet_status replay_step(struct replay *replay, isolet_run *run, bool *arrived)
{
    isolet_status status = advance(replay, run, arrived);
    bool is_lost = status != ISOLET_OK && guest_is_lost(replay->guest, false);
    if (is_lost && ++replay->losses == LOSSES_MAX)
        return fail(ISOLET_E_SYSTEM, "the state cannot be rebuilt for now, after %d tries: %s", LOSSES_MAX,
                    replay->guest->pool->lender->loss(replay->guest->instance, false));
    if (!is_lost && status != STOP_TURN)
        return status;
    replay->stopped_turn = is_lost ? replay->stopped_turn : replay->turn;
    return drop_guest(replay) ?: start_from_base(replay);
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
