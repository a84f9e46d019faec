#include "session/history.h"

#include "base/error.h"

#include <stdlib.h>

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

isolet_status history_restore(const struct history *history, struct pool *pool, enum slot_content content,
                              const isolet_limits *limits, struct guest **out)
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
