/* A scout: a disposable guest that replays to where the real one waits, and runs on without the answers,
 * to start the reads that lie ahead. docs/early-reads.md has the rules. */
#pragma once

#include "session/calls/calls.h"
#include "session/state/replay.h"

/* What a scout is to look into. */
struct scouting {
    struct calls *calls;
    const struct history *history;
    const isolet_limits *ceiling;
    const struct guest *real;
    isolet_mounts *mounts;
    /* While the source is still arriving: the turn that it will be, and the source so far. */
    const struct record *turn;
    isolet_bytes source;
};

/* Zero is a scout that has never been out. */
struct scout {
    struct replay replay;
    uint64_t number;
    bool is_ahead; /* past what it could replay */
    struct meter meter;
    int64_t set_out_at;
    size_t fed;
    uint64_t steps, found;

    uint64_t answers, surprises; /* the calls' counts when it last set out */
    uint64_t last_answers;       /* and when it last looked, with the time that they changed */
    int64_t answered_at;
    int64_t debt, paid_until; /* CPU time of scouts that found nothing, which waiting pays off */
};

/* Called while the real guest waits. Works for a slice if there is anything to gain. `*again` becomes the
 * host's time at which there may be: 0 for at once, or INT64_MAX for not before something changes.
 * Only verifying can fail. */
isolet_status scout_step(struct scout *scout, const struct scouting *scouting, int64_t *again);

/* The real guest goes on. A scout that is still replaying can go on later, and any other is dismissed. */
isolet_status scout_give_way(struct scout *scout);

/* Only verifying can fail. */
isolet_status scout_dismiss(struct scout *scout);
