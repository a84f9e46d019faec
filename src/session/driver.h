/* A Python run: drives a session's guest through one turn, or through the rest of a paused one. */
#pragma once

#include "session/scout/scout.h"
#include "session/state/session.h"

enum stage {
    STAGE_PREPARING, /* the session needs a guest, or a checkpoint */
    STAGE_STREAMING, /* the source is not complete */
    STAGE_LIVE,
    STAGE_OVER,
};

/* See history_checkpoint. Every scout replays from the checkpoint. Without scouts only a rollback or a load
 * does, which is rare, so checkpoints can be further apart. */
enum { PATIENCE_WITH_SCOUTS = 1, PATIENCE = 8 };

struct driver {
    isolet_run run;
    isolet_session *session;
    uint64_t version; /* the session's, when this began */
    enum stage stage;
    bool is_single, is_recorded, is_resumed, is_streaming;

    isolet_mounts *mounts;   /* or NULL */
    isolet_network *network; /* or NULL */
    struct buffer body;      /* of the TURN record, until the turn begins */
    size_t source_size;
    struct sha256 seed;
    struct time_source time_source;
    int64_t wall_spent, live_since;

    struct replay rebuild;
    struct buffer warning; /* of the result */
    struct calls calls;
    struct requests *requests; /* NULL until the first */
    uint64_t last_saved_id;    /* of the calls that a resumed run had made before */
    struct scout scout;
    bool is_waiting;
    int64_t due, park_at; /* the host's times for the deadline of that wait, and for parking the guest */
};

extern const struct run_kind driver_kind;

/* A `struct pause` as bytes, for a live turn whose guest is blocked. Check the buffer's status. */
struct buffer driver_save_pause(struct driver *driver);
