/* Rebuilds a guest from a history, and judges whether it came out the same. */
#pragma once

#include "session/state/history.h"

enum { DIFFERING_MAX = 20 };

#define ADVICE_ON_DIVERGENCE "; allow_divergence opens it all the same"

/* It must not move between replay_begin and replay_end. */
struct replay {
    struct guest *guest; /* NULL before replay_begin; the owner may take it once it has arrived */
    struct pool *pool;
    const struct history *history;
    const isolet_limits *ceiling;
    enum guest_role role;   /* in the turn that is not whole yet */
    bool allows_divergence; /* set it after replay_begin */
    struct meter meter;

    struct checkpoint *base; /* where the guest started from, and would again; NULL for the image */
    struct buffer journals;  /* from history_list */
    struct cursor cursor;
    uint64_t turn;
    uint64_t flags;        /* of this turn */
    struct record failure; /* how it ended, if the guest could be stopped there */
    int64_t turn_began;    /* on the meter */
    unsigned losses;       /* of its guest, with a worker */
    uint64_t stopped_turn; /* the latest one that has to be stopped where it failed */

    uint64_t differing[DIFFERING_MAX]; /* the first turns that went otherwise and were let to */
    uint64_t differing_count, last_differing;
};

/* `history` and `ceiling` are borrowed until the end. The turn in progress may grow between steps. */
isolet_status replay_begin(struct replay *replay, struct pool *pool, const struct history *history,
                           const isolet_limits *ceiling, enum guest_role role);

/* Works for one slice of `run`. When `*arrived`, the guest is idle or blocked. */
isolet_status replay_step(struct replay *replay, isolet_run *run, bool *arrived);

/* Works until it has arrived. */
isolet_status replay_finish(struct replay *replay, isolet_run *run);

/* The turn in progress `did` something that it had not done before. Fails unless that is to be let pass. */
isolet_status replay_judge_ending(struct replay *replay, const char *did);

/* Frees what it holds, with its guest if it still has one. Only verifying can fail. */
isolet_status replay_end(struct replay *replay);

/* Fails with ISOLET_E_DIVERGED, saying that the turn `did` something. */
isolet_status replay_diverged(uint64_t turn, const char *did);
