/* Brings a new guest to the end of a history. No tool is called, and no output repeats. */
#ifndef ISOLET_SESSION_REPLAY_H
#define ISOLET_SESSION_REPLAY_H

#include "session/history.h"

/* It must not move while it has a guest. */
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

#endif
