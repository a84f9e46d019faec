/* While the real guest waits for a tool, a scout looks for the reads that it will make next. The scout is a
 * new guest that replays the journal to the same place, and then runs on with a placeholder for each answer
 * that is not known. Each read that it reaches is started early, for the program to claim. It stops at
 * anything that might write. The CPU time of scouts that find nothing is a debt, which delays the next one.
 */
#include "session/scout/scout.h"

#include "base/base.h"
#include "os/lacking.h"

#define CPU_AHEAD (100 * MILLISECOND)
/* Answers come in bunches. When new answers are the only reason for a scout, it waits this long for more. */
#define SETTLE (2 * MILLISECOND)
#define FREE_DEBT (15 * MILLISECOND)
/* A scout delays a pause, so it is sent only if the replay is cheap. */
#define REPLAY_BEFORE_PAUSE (50 * MILLISECOND)
#define NEVER INT64_MAX

/* How a placeholder formats; guest/lib/_isolet/placeholder.py has it too. */
#define MARK "\xee\x80\x80?"

enum {
    STEPS_MAX = 1024,
    UNCLAIMED_MAX = 128,
    IN_FLIGHT_MAX = ISOLET_CALLS_IN_FLIGHT - 8, /* the rest are left to the program */
    FREE_WASTE = 128,
    UNCLAIMED_MESSAGES = 4,
    WAIT_PER_DEBT = 10,
    SMALL_CHECKPOINT = 2 << 20,
};

isolet_status scout_dismiss(struct scout *scout)
{
    if (!scout->replay.guest)
        return ISOLET_OK;
    scout->debt = scout->found ? 0 : scout->debt + scout->replay.meter.used + scout->meter.used;
    scout->is_ahead = false;
    return replay_end(&scout->replay);
}

isolet_status scout_give_way(struct scout *scout)
{
    scout->paid_until = 0;
    return scout->is_ahead ? scout_dismiss(scout) : ISOLET_OK;
}

/* ---- Running ahead ---- */

static bool has_room(const struct scouting *scouting)
{
    const isolet_run *run = scouting->calls->run;
    struct call_counts counts = calls_count(scouting->calls);
    return counts.all < IN_FLIGHT_MAX && counts.unclaimed < UNCLAIMED_MAX &&
           counts.unclaimed_bytes < UNCLAIMED_MESSAGES * run->limits.message &&
           scouting->real->spine.table.accepted + counts.unclaimed < run->limits.calls &&
           run->stats.early_wasted + counts.unclaimed < FREE_WASTE + run->stats.early_claimed;
}

/* An empty `reply` means that the answer is not known yet. */
static isolet_status give_reply(struct guest *guest, struct call *call, isolet_bytes reply)
{
    return call_table_answer(&guest->spine.table, call, reply.size ? reply : LITERAL("{\"unknown\":true}"));
}

static bool was_reached(const struct scout *scout, const struct calls *calls, isolet_bytes text)
{
    FOR_EACH_CALL (call, &calls->active)
        if ((call->handle || call->scout == scout->number) && bytes_equal(call->text, text))
            return true;
    return false;
}

/* Whether one call is being repeated, as polling does: by the real program, or by a scout that a guess has
 * kept in a `while` loop. */
static bool is_polling(const struct scout *scout, const struct calls *calls, isolet_bytes text)
{
    unsigned hints = scout->replay.guest->spine.hints;
    return ((hints & HINT_GUESSED) && calls_count(calls).repeats) ||
           ((hints & HINT_LOOPED) && was_reached(scout, calls, text));
}

/* Answers one of the scout's calls, and starts it for real if that is of use. */
static isolet_status reach(struct scout *scout, const struct scouting *scouting, struct call *call,
                           bool *stop)
{
    struct calls *calls = scouting->calls;
    struct guest *guest = scout->replay.guest;
    isolet_bytes text = call->text;
    *stop = !(calls_flags_of(calls, call) & ISOLET_TOOL_EARLY) || is_polling(scout, calls, text);
    spine_forget_hint(&guest->spine, HINT_LOOPED);
    if (*stop)
        return ISOLET_OK;
    if (memmem(text.data, text.size, MARK, sizeof MARK - 1))
        return give_reply(guest, call, LITERAL(""));
    struct call *read = calls_find_unclaimed(calls, text, scout->number);
    if (!read) {
        *stop = !has_room(scouting) || ((guest->spine.hints & HINT_GUESSED) &&
                                        calls_count(calls).unclaimed >= calls_reach_on_a_guess(calls));
        if (*stop)
            return ISOLET_OK;
        read = call;
        TRY(calls_start_early(calls, &guest->spine.table, &call));
        scout->found++;
    }
    call_reach(read, scout->number);
    return give_reply(guest, call, buffer_bytes(&read->reply));
}

/* Its clock stands still, so a scout never gets past a sleep or a timer. */
static isolet_status unblock(struct scout *scout, const struct scouting *scouting, bool *stop)
{
    struct guest *guest = scout->replay.guest;
    *stop = guest->spine.block.kind == BLOCK_SLEEP || ++scout->steps > STEPS_MAX;
    FOR_EACH_CALL (call, &guest->spine.table.held)
        if (!*stop && call_is_awaited(call))
            TRY(reach(scout, scouting, call, stop));
    *stop = *stop || !spine_can_wake(&guest->spine);
    if (!*stop)
        guest_wake(guest);
    return ISOLET_OK;
}

/* When to replace a scout that waits for more source, since answers have come that it went past. A new one
 * starts from the top, so sending one for every answer would take time that grows with the square of the
 * source. */
static int64_t relief(const struct scout *scout, const struct calls *calls)
{
    if (!scout->replay.guest || scout->replay.guest->state != GUEST_HUNGRY ||
        scout->answers == calls->answers)
        return NEVER;
    return scout->set_out_at + (scout->replay.meter.used + scout->meter.used) * WAIT_PER_DEBT;
}

static isolet_status run_ahead(struct scout *scout, const struct scouting *scouting, int64_t *again)
{
    struct guest *guest = scout->replay.guest;
    for (bool stop = false; !stop;) {
        TRY(guest_run(guest, scouting->calls->run, &scout->meter));
        stop =
            guest->state == GUEST_FINISHED || guest->state == GUEST_FAILED || scout->meter.used >= CPU_AHEAD;
        if (stop)
            break;
        if (guest->state == GUEST_RUNNING)
            return ISOLET_OK;
        if (guest->state == GUEST_BLOCKED) {
            TRY(unblock(scout, scouting, &stop));
            continue;
        }
        isolet_bytes chunk = {scouting->source.data + scout->fed, scouting->source.size - scout->fed};
        const char *newline = memrchr(chunk.data, '\n', chunk.size);
        if (!newline) {
            *again = relief(scout, scouting->calls);
            return ISOLET_OK;
        }
        chunk.size = (size_t)(newline + 1 - chunk.data);
        scout->fed += chunk.size;
        TRY(guest_feed(guest, chunk));
    }
    return scout_dismiss(scout);
}

static isolet_status get_ahead(struct scout *scout, const struct scouting *scouting)
{
    struct guest *guest = scout->replay.guest;
    scout->is_ahead = true;
    scout->answers = scouting->calls->answers;
    scout->surprises = scouting->calls->surprises;
    spine_keep_digests(&guest->spine, false);
    sights_go_live(&guest->spine.sights, scouting->mounts, NULL);
    if (scouting->turn)
        return guest_begin(guest, scouting->turn, scouting->calls->tools, scouting->ceiling,
                           GUEST_PREFIX_SCOUT, NULL);
    FOR_EACH_CALL (call, &guest->spine.table.held) {
        const struct call *real = call_table_find(&scouting->real->spine.table, call->handle);
        if (call_is_awaited(call) && (!real || real->checksum != call->checksum))
            return scout_dismiss(scout);
        if (call_is_awaited(call))
            TRY(give_reply(guest, call, LITERAL("")));
    }
    return guest->state == GUEST_BLOCKED ? ISOLET_OK : scout_dismiss(scout);
}

static isolet_status catch_up(struct scout *scout, const struct scouting *scouting)
{
    bool arrived = false;
    TRY(replay_step(&scout->replay, scouting->calls->run, &arrived));
    return arrived ? get_ahead(scout, scouting) : ISOLET_OK;
}

/* ---- When to send one ---- */

/* When the next scout may set out. */
static int64_t departure(struct scout *scout, const struct scouting *scouting, int64_t now, bool before_pause)
{
    const struct calls *calls = scouting->calls;
    const struct checkpoint *checkpoint = scouting->history->checkpoint;
    bool is_news = scout->surprises != calls->surprises || (scouting->turn && !scout->number);
    if ((!is_news && scout->answers == calls->answers) || !has_room(scouting))
        return NEVER;
    /* Restoring a checkpoint takes about a nanosecond a byte and cannot be interrupted. So we begin a large
     * one only after the real guest has waited for that long. */
    int64_t restore = checkpoint ? (int64_t)(checkpoint->pages.size + checkpoint->files.size) : 0;
    if (before_pause)
        return restore + scouting->history->cost + calls->run->cpu.used < REPLAY_BEFORE_PAUSE ? 0 : NEVER;
    int64_t earliest = scout->answered_at + time_later(is_news || scouting->turn ? 0 : SETTLE,
                                                       restore > SMALL_CHECKPOINT ? restore : 0);
    return time_later(earliest,
                      scout->debt > FREE_DEBT ? now + (scout->debt - FREE_DEBT) * WAIT_PER_DEBT : 0);
}

static void keep_time(struct scout *scout, const struct calls *calls, int64_t now)
{
    if (scout->paid_until)
        scout->debt = time_later(0, scout->debt - (now - scout->paid_until) / WAIT_PER_DEBT);
    if (!scout->paid_until || scout->last_answers != calls->answers)
        scout->answered_at = now;
    scout->paid_until = now;
    scout->last_answers = calls->answers;
}

static isolet_status set_out(struct scout *scout, const struct scouting *scouting, int64_t now)
{
    scout->number++;
    scout->set_out_at = now;
    scout->meter = (struct meter){.budget = CPU_AHEAD};
    scout->fed = scout->steps = scout->found = 0;
    scout->answers = scouting->calls->answers;
    scout->surprises = scouting->calls->surprises;
    return replay_begin(&scout->replay, scouting->real->pool, scouting->history, scouting->ceiling,
                        GUEST_SCOUT);
}

static isolet_status scout_advance(struct scout *scout, const struct scouting *scouting, int64_t *again)
{
    const struct calls *calls = scouting->calls;
    struct call_counts counts = calls_count(calls);
    int64_t now = time_now();
    *again = NEVER;
    if (counts.writes || calls->lost_write || scouting->history->journal.status ||
        (!scouting->turn && counts.running + counts.pausing == 0))
        return ISOLET_OK;
    keep_time(scout, calls, now);
    if (now >= relief(scout, calls))
        TRY(scout_dismiss(scout));
    if (!scout->replay.guest) {
        *again = departure(scout, scouting, now, counts.pausing && !counts.running);
        if (*again > now)
            return ISOLET_OK;
        TRY(set_out(scout, scouting, now));
    }
    *again = 0;
    if (!scout->is_ahead)
        TRY(catch_up(scout, scouting));
    return scout->is_ahead ? run_ahead(scout, scouting, again) : ISOLET_OK;
}

/* The run needs no scout. One that gets no isolate or no memory, or that goes another way than the real guest
 * did, is dismissed, and the next sets out when there is news. */
isolet_status scout_step(struct scout *scout, const struct scouting *scouting, int64_t *again)
{
    isolet_status status = scout_advance(scout, scouting, again);
    if (status == ISOLET_OK || status == ISOLET_E_VERIFY)
        return status;
    *again = 0;
    return scout_dismiss(scout);
}
