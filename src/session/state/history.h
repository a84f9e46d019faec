/* All that is needed to rebuild a guest: a checkpoint, and the journal since. */
#pragma once

#include "session/guest/guest.h"

/* ---- History and checkpoints ---- */

/* What a checkpoint takes beyond a limit's own bytes: page numbers, and the names and stamps of 10,000 files.
 */
enum { PAGES_SLACK = 4 << 20, FILES_SLACK = 64 << 20 };

/* A guest between two turns. It never changes, so forks share it. */
struct checkpoint {
    atomic_size_t references;
    struct buffer pages, files;
    struct guest_extras extras;
    uint64_t turns;
};

struct history {
    struct buffer journal;
    struct checkpoint *checkpoint; /* NULL for the image */
    size_t checkpoint_at;          /* the journal's size when that was taken */
    size_t turn_at;                /* its size after the last whole turn */
    uint64_t turns;                /* whole ones */
    bool is_partial;               /* the journal does not reach back to the image */
    int64_t cost;                  /* CPU time to replay from the checkpoint */
};

void history_clear(struct history *history);
isolet_status history_copy(const struct history *history, struct history *copy);

/* An empty one with one reference, or NULL. */
struct checkpoint *checkpoint_new(void);

/* Takes a checkpoint of an idle guest if replay would cost more than `patience` times the copy. */
isolet_status history_checkpoint(struct history *history, struct guest *guest, const isolet_limits *ceiling,
                                 int patience);

/* Accepts the turn that the guest has just finished, at `cost` in CPU time. */
isolet_status history_keep_turn(struct history *history, struct guest *guest, const isolet_limits *ceiling,
                                int64_t cost);

/* Forgets the turn in progress. */
void history_roll_back(struct history *history);

/* ---- Replay ---- */

/* Brings a new guest to the end of a history. It must not move while it has a guest. */
struct replay {
    struct guest *guest; /* NULL before replay_begin; the owner takes it or frees it */
    const struct history *history;
    const isolet_limits *ceiling;
    enum guest_role role; /* in the turn that is not whole yet */
    struct cursor cursor;
    uint64_t turn;
    struct meter meter;
};

/* `history` and `ceiling` are borrowed until the end. The journal may grow between steps. */
isolet_status replay_begin(struct replay *replay, struct pool *pool, const struct history *history,
                           const isolet_limits *ceiling, enum guest_role role);

/* Works for one slice of `run`. When `*arrived`, the guest is idle or blocked. */
isolet_status replay_step(struct replay *replay, isolet_run *run, bool *arrived);

/* Works until it has arrived. */
isolet_status replay_finish(struct replay *replay, isolet_run *run);

/* Fails with ISOLET_E_DIVERGED, saying that the turn `did` something. */
isolet_status replay_diverged(uint64_t turn, const char *did);
