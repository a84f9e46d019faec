/* Keeps what is needed to rebuild a guest. Each whole turn's journal points to the one before, so a history
 * is only ever added to, and a fork takes a reference to its last turn. A checkpoint, taken between turns
 * once replaying would cost more than copying, shortens a replay. */
#include "session/state/history.h"

#include "base/base.h"

#include <stdlib.h>

/* Copying takes about a nanosecond a byte. Even a small guest has written some pages, and has to be scanned.
 */
enum { LEAST_COPY = 2 << 20, TURN_OVERHEAD = 10000 };

/* ---- Checkpoints ---- */

struct checkpoint *checkpoint_new(void)
{
    struct checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (checkpoint)
        checkpoint->references = 1;
    return checkpoint;
}

struct checkpoint *checkpoint_retain(struct checkpoint *checkpoint)
{
    if (checkpoint)
        checkpoint->references++;
    return checkpoint;
}

void checkpoint_release(struct checkpoint *checkpoint)
{
    if (!checkpoint || atomic_fetch_sub(&checkpoint->references, 1) > 1)
        return;
    buffer_clear(&checkpoint->pages);
    buffer_clear(&checkpoint->files);
    tools_release(checkpoint->tools);
    free(checkpoint);
}

isolet_status checkpoint_take(struct guest *guest, const isolet_limits *ceiling, uint64_t turns,
                              struct checkpoint **out)
{
    struct checkpoint *checkpoint = checkpoint_new();
    if (!checkpoint)
        return fail_nomem();
    checkpoint->pages = BUFFER(GUEST_MEMORY_MAX + PAGES_SLACK);
    checkpoint->files = BUFFER(buffer_bound(files_ceiling(ceiling), 1, FILES_SLACK));
    wasi_save(guest->instance->isolate.wasi, &checkpoint->files);
    isolet_status status = guest->pool->lender->save(guest->instance, &checkpoint->pages) ?: buffer_check(&checkpoint->pages, "the saved memory")
                               ?: buffer_check(&checkpoint->files, "the saved file system");
    if (status != ISOLET_OK) {
        checkpoint_release(checkpoint);
        return status;
    }
    checkpoint->extras = (struct guest_extras){guest->spine.clock.now, guest->spine.table.last_handle};
    checkpoint->tools = guest->spine.tools ? tools_retain(guest->spine.tools) : NULL;
    checkpoint->turns = turns;
    *out = checkpoint;
    return ISOLET_OK;
}

isolet_status checkpoint_restore(const struct checkpoint *checkpoint, struct pool *pool,
                                 enum slot_content content, const isolet_limits *ceiling, struct guest **out)
{
    if (!checkpoint)
        return guest_new(pool, content, LITERAL(""), LITERAL(""), ceiling, out);
    /* Pages are differences from the image, so even a cold engine starts from that. */
    TRY(guest_new(pool, content == SLOT_BLANK ? SLOT_COPIED : content, buffer_bytes(&checkpoint->pages),
                  buffer_bytes(&checkpoint->files), ceiling, out));
    clock_restore(&(*out)->spine.clock, checkpoint->extras.now);
    call_table_init(&(*out)->spine.table, checkpoint->extras.last_handle);
    spine_know_tools(&(*out)->spine, checkpoint->tools);
    return ISOLET_OK;
}

/* ---- History ---- */

static void forget_past_turns(struct history *history)
{
    for (struct past_turn *turn = history->last; turn && atomic_fetch_sub(&turn->references, 1) == 1;) {
        struct past_turn *previous = turn->previous;
        free(turn);
        turn = previous;
    }
    history->last = NULL;
    history->size = 0;
}

void history_clear(struct history *history)
{
    buffer_clear(&history->journal);
    forget_past_turns(history);
    checkpoint_release(history->checkpoint);
    *history = (struct history){0};
}

isolet_status history_share(const struct history *history, struct history *twin)
{
    *twin = *history;
    checkpoint_retain(twin->checkpoint);
    if (twin->last)
        twin->last->references++;
    twin->journal = buffer_copy(buffer_bytes(&history->journal));
    return buffer_check(&twin->journal, "the journal");
}

isolet_status history_add_turn(struct history *history, isolet_bytes journal)
{
    struct past_turn *turn = malloc(sizeof *turn + journal.size);
    if (!turn)
        return fail_nomem();
    *turn = (struct past_turn){.references = 1,
                               .previous = history->last,
                               .lineage = history->lineage,
                               .journal = {.data = turn->bytes, .size = journal.size}};
    memcpy(turn->bytes, journal.data, journal.size);
    history->last = turn;
    history->turns++;
    history->size += journal.size;
    history->lineage = checksum_of(journal, history->lineage);
    return ISOLET_OK;
}

isolet_status history_list(const struct history *history, uint64_t skipped, struct buffer *list)
{
    size_t count = history->turns - skipped;
    if (count == 0)
        return ISOLET_OK;
    *list = BUFFER(count * sizeof(struct buffer *));
    const struct buffer **journals = (const struct buffer **)buffer_extend(list, list->ceiling);
    for (const struct past_turn *turn = history->last; journals && count; turn = turn->previous)
        journals[--count] = &turn->journal;
    return buffer_check(list, "the list of turns");
}

bool history_lineage(const struct history *history, uint64_t turns, uint64_t *lineage)
{
    uint64_t number = history->turns;
    *lineage = history->lineage;
    for (const struct past_turn *turn = history->last; turn && number > turns;
         turn = turn->previous, number--)
        *lineage = turn->lineage;
    return number == turns;
}

void history_set_checkpoint(struct history *history, struct checkpoint *checkpoint)
{
    checkpoint_release(history->checkpoint);
    history->checkpoint = checkpoint;
    history->cost = 0;
    if (history->is_partial && checkpoint->turns == history->turns)
        forget_past_turns(history);
}

isolet_status history_checkpoint(struct history *history, struct guest *guest, const isolet_limits *ceiling,
                                 int patience)
{
    if (history->turns == history_checkpoint_turns(history))
        return ISOLET_OK;
    const struct slot *slot = &guest->instance->slot;
    uint64_t copy =
        LEAST_COPY + slot->size - slot->image->memory_size + wasi_size(guest->instance->isolate.wasi);
    if (history->cost < (int64_t)copy * patience)
        return ISOLET_OK;
    struct checkpoint *checkpoint = NULL;
    TRY(checkpoint_take(guest, ceiling, history->turns, &checkpoint));
    history_set_checkpoint(history, checkpoint);
    return ISOLET_OK;
}

static isolet_status outgrow(struct history *history, struct guest *guest, const isolet_limits *ceiling)
{
    struct checkpoint *checkpoint = NULL;
    TRY(checkpoint_take(guest, ceiling, history->turns + 1, &checkpoint));
    history->turns++;
    history->is_partial = true;
    /* The journal may lack what this turn did. */
    history->lineage = checksum_of(buffer_bytes(&checkpoint->files),
                                   checksum_of(buffer_bytes(&checkpoint->pages), history->lineage));
    history_set_checkpoint(history, checkpoint);
    return ISOLET_OK;
}

isolet_status history_keep_turn(struct history *history, struct guest *guest, const isolet_limits *ceiling,
                                int64_t cost)
{
    struct buffer *journal = &history->journal;
    if (journal->status || history->size + journal->size > journal->ceiling) {
        TRY(outgrow(history, guest, ceiling));
    } else {
        TRY(history_add_turn(history, buffer_bytes(journal)));
        history->cost += cost + TURN_OVERHEAD + (int64_t)journal->size;
    }
    buffer_clear(journal);
    return ISOLET_OK;
}

void history_roll_back(struct history *history)
{
    buffer_clear(&history->journal);
    history->excused = size_min(history->excused, history->turns);
}
