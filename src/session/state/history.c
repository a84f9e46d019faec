/* Keeps what is needed to rebuild a guest, and rebuilds it. A guest is determined by its image and its
 * journal, so a replay runs a new guest and gives it the recorded answers and times. No tool is called, and
 * no output repeats. A checkpoint, taken between turns once replaying would cost more than copying, shortens
 * the way. Rollback, fork, loading and scouts all get their guest like this. */
#include "session/state/history.h"

#include "base/base.h"
#include "engine/runtime.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* ---- History and checkpoints ---- */

/* Copying takes about a nanosecond a byte. Even a small guest has written some pages, and has to be scanned.
 */
enum { LEAST_COPY = 2 << 20, TURN_OVERHEAD = 10000 };

struct checkpoint *checkpoint_new(void)
{
    struct checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (checkpoint)
        checkpoint->references = 1;
    return checkpoint;
}

static void checkpoint_free(struct checkpoint *checkpoint)
{
    if (!checkpoint || atomic_fetch_sub(&checkpoint->references, 1) > 1)
        return;
    buffer_clear(&checkpoint->pages);
    buffer_clear(&checkpoint->files);
    free(checkpoint);
}

void history_clear(struct history *history)
{
    buffer_clear(&history->journal);
    checkpoint_free(history->checkpoint);
    *history = (struct history){0};
}

isolet_status history_copy(const struct history *history, struct history *copy)
{
    *copy = *history;
    if (copy->checkpoint)
        copy->checkpoint->references++;
    copy->journal = buffer_copy(buffer_bytes(&history->journal));
    return buffer_check(&copy->journal, "the journal");
}

static isolet_status take_checkpoint(struct history *history, struct guest *guest,
                                     const isolet_limits *ceiling, uint64_t turns)
{
    struct checkpoint *checkpoint = checkpoint_new();
    if (!checkpoint)
        return fail_nomem();
    checkpoint->pages = BUFFER(GUEST_MEMORY_MAX + PAGES_SLACK);
    checkpoint->files = BUFFER(buffer_bound(ceiling->files, 1, FILES_SLACK));
    slot_save(&guest->instance->slot, &checkpoint->pages);
    wasi_save(guest->instance->isolate.wasi, &checkpoint->files);
    isolet_status status = buffer_check(&checkpoint->pages, "the saved memory")
                               ?: buffer_check(&checkpoint->files, "the saved file system");
    if (status != ISOLET_OK) {
        checkpoint_free(checkpoint);
        return status;
    }
    checkpoint->extras = (struct guest_extras){guest->spine.clock.now, guest->spine.table.last_handle};
    checkpoint->turns = turns;
    checkpoint_free(history->checkpoint);
    history->checkpoint = checkpoint;
    history->is_partial |= history->journal.status != ISOLET_OK;
    if (history->is_partial)
        buffer_clear(&history->journal);
    history->checkpoint_at = history->turn_at = history->journal.size;
    history->cost = 0;
    /* A replay from here will not know the tools, so the next turn declares them again. */
    spine_forget_tools(&guest->spine);
    return ISOLET_OK;
}

isolet_status history_checkpoint(struct history *history, struct guest *guest, const isolet_limits *ceiling,
                                 int patience)
{
    if (history->journal.size == history->checkpoint_at)
        return ISOLET_OK;
    const struct slot *slot = &guest->instance->slot;
    uint64_t copy =
        LEAST_COPY + slot->size - slot->image->memory_size + wasi_size(guest->instance->isolate.wasi);
    return history->cost >= (int64_t)copy * patience
               ? take_checkpoint(history, guest, ceiling, history->turns)
               : ISOLET_OK;
}

isolet_status history_keep_turn(struct history *history, struct guest *guest, const isolet_limits *ceiling,
                                int64_t cost)
{
    if (history->journal.status)
        TRY(take_checkpoint(history, guest, ceiling, history->turns + 1));
    else
        history->cost += cost + TURN_OVERHEAD + (int64_t)(history->journal.size - history->turn_at);
    history->turns++;
    history->turn_at = history->journal.size;
    return ISOLET_OK;
}

void history_roll_back(struct history *history)
{
    buffer_truncate(&history->journal, history->turn_at);
}

/* A new guest at the checkpoint. */
static isolet_status history_restore(const struct history *history, struct pool *pool,
                                     enum slot_content content, const isolet_limits *limits,
                                     struct guest **out)
{
    const struct checkpoint *checkpoint = history->checkpoint;
    if (!checkpoint)
        return guest_new(pool, content, LITERAL(""), LITERAL(""), limits, out);
    /* Pages are differences from the image, so even a cold engine starts from that. */
    TRY(guest_new(pool, content == SLOT_BLANK ? SLOT_COPIED : content, buffer_bytes(&checkpoint->pages),
                  buffer_bytes(&checkpoint->files), limits, out));
    clock_restore(&(*out)->spine.clock, checkpoint->extras.now);
    call_table_init(&(*out)->spine.table, checkpoint->extras.last_handle);
    return ISOLET_OK;
}

/* ---- Replay ---- */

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

static isolet_status replay_begin_turn(struct replay *replay, const struct record *record)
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

static isolet_status replay_answer(struct replay *replay, const struct record *record)
{
    struct call_table *table = &replay->guest->spine.table;
    struct call *call = call_table_find(table, record->answer.handle);
    if (!call || !call_is_awaited(call) || call->checksum != record->answer.checksum)
        return replay_diverged(replay->turn, "made another tool call than before");
    return call_table_answer(table, call, record->answer.reply);
}

static isolet_status replay_wake(struct replay *replay, const struct record *record)
{
    struct guest *guest = replay->guest;
    clock_apply(&guest->spine.clock, record);
    if (!spine_can_wake(&guest->spine) &&
        (guest->spine.block.deadline < 0 || guest->spine.block.deadline > guest->spine.clock.now.monotonic))
        return replay_diverged(replay->turn, "waited for something else than before");
    guest_wake(guest);
    return ISOLET_OK;
}

static isolet_status replay_end_turn(struct replay *replay, const struct record *record)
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

static isolet_status replay_record(struct replay *replay, const struct record *record)
{
    enum guest_state state = replay->guest->state;
    if (record->type == RECORD_BROKEN || (state == GUEST_IDLE && record->type != RECORD_TURN))
        return fail(ISOLET_E_SAVED, "the saved journal is wrong after turn %" PRIu64, replay->turn);
    if (state == GUEST_IDLE)
        return replay_begin_turn(replay, record);
    /* Another image may read the clock less often. */
    if (record->type == RECORD_TICK) {
        clock_apply(&replay->guest->spine.clock, record);
        return ISOLET_OK;
    }
    if (state == GUEST_FINISHED)
        return record->type == RECORD_END ? replay_end_turn(replay, record)
                                          : replay_diverged(replay->turn, "ended sooner than before");
    if (record->type == RECORD_ANSWER)
        return replay_answer(replay, record);
    return record->type == RECORD_WAKE ? replay_wake(replay, record)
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
        TRY(replay_record(replay, &record));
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
