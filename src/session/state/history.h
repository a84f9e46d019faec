/* All that is needed to rebuild a guest: the journal of each turn, and a checkpoint to start from. */
#pragma once

#include "session/guest/guest.h"

/* ---- Checkpoints ---- */

/* What a checkpoint takes beyond a limit's own bytes: page numbers, and the names and stamps of 10,000 files.
 */
enum { PAGES_SLACK = 4 << 20, FILES_SLACK = 64 << 20 };

/* A guest between two turns. It never changes, so forks share it. */
struct checkpoint {
    atomic_size_t references;
    struct buffer pages, files;
    struct guest_extras extras;
    isolet_tools *tools; /* as the guest has them; NULL if that is not known */
    uint64_t turns;
};

/* An empty one with one reference, or NULL. */
struct checkpoint *checkpoint_new(void);
struct checkpoint *checkpoint_retain(struct checkpoint *checkpoint);
void checkpoint_release(struct checkpoint *checkpoint);

/* Of an idle guest that has had that many turns. */
isolet_status checkpoint_take(struct guest *guest, const isolet_limits *ceiling, uint64_t turns,
                              struct checkpoint **out);

/* A new guest at the checkpoint, or at the image for NULL. */
isolet_status checkpoint_restore(const struct checkpoint *checkpoint, struct pool *pool,
                                 enum slot_content content, const isolet_limits *ceiling, struct guest **out);

/* ---- History ---- */

/* A whole turn. It never changes, so forks share it, and with it all that came before. */
struct past_turn {
    atomic_size_t references;
    struct past_turn *previous;
    uint64_t lineage;      /* the history's, before this turn */
    struct buffer journal; /* lends the bytes that follow */
    char bytes[];
};

struct history {
    struct buffer journal;         /* of the turn in progress */
    struct past_turn *last;        /* these reach back to the image, or at least to the checkpoint */
    uint64_t turns, size;          /* how many have been whole, and the bytes of those that are kept */
    uint64_t lineage;              /* a checksum of them all, by which an earlier state is known */
    struct checkpoint *checkpoint; /* NULL for the image */
    bool is_partial;               /* the past turns do not reach back to the image */
    int64_t cost;                  /* CPU time to replay from the checkpoint */

    char image[17]; /* the id of the one that it was saved under, while it is yet to be replayed under ours */
    uint64_t excused; /* a replay of the turns up to this one may go otherwise, as one has been let to */
};

static inline bool history_is_foreign(const struct history *history)
{
    return *history->image;
}

static inline uint64_t history_checkpoint_turns(const struct history *history)
{
    return history->checkpoint ? history->checkpoint->turns : 0;
}

void history_clear(struct history *history);

/* Copies only the turn in progress. */
isolet_status history_share(const struct history *history, struct history *twin);

/* Appends a copy of a whole turn's journal. */
isolet_status history_add_turn(struct history *history, isolet_bytes journal);

/* Fills the empty `list` with a `const struct buffer *` for the journal of each turn after the first
 * `skipped`, in order. The history must have them. */
isolet_status history_list(const struct history *history, uint64_t skipped, struct buffer *list);

/* What its lineage was after that many turns. False unless it has every turn since. */
bool history_lineage(const struct history *history, uint64_t turns, uint64_t *lineage);

/* Takes over a reference to a later checkpoint. */
void history_set_checkpoint(struct history *history, struct checkpoint *checkpoint);

/* Takes a checkpoint of an idle guest if replay would cost more than `patience` times the copy. */
isolet_status history_checkpoint(struct history *history, struct guest *guest, const isolet_limits *ceiling,
                                 int patience);

/* Accepts the turn that the guest has just finished, at `cost` in CPU time. If the turns together are then
 * past the ceiling of `journal`, a checkpoint takes their place. */
isolet_status history_keep_turn(struct history *history, struct guest *guest, const isolet_limits *ceiling,
                                int64_t cost);

/* Forgets the turn in progress. */
void history_roll_back(struct history *history);
