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

struct driver {
    isolet_run run;
    isolet_session *session;
    uint64_t version; /* the session's, when this began */
    enum stage stage;
    bool is_single, is_recorded, is_resumed, is_streaming;

    struct buffer body; /* of the TURN record, until the turn begins */
    size_t source_size;
    struct sha256 seed;
    struct time_source time_source;
    int64_t wall_spent, live_since;
    uint64_t paused_digest;

    struct replay rebuild;
    struct calls calls;
    struct scout scout;
    bool is_waiting;
    int64_t due, park_at; /* the host's times for the deadline of that wait, and for parking the guest */
};

extern const struct run_kind driver_kind;

/* The host's side of a turn that is not over. The guest's side is in the journal. */
struct pause {
    isolet_limits limits;
    int64_t cpu, wall; /* used so far */
    uint64_t digest;   /* spine_digest */
    struct reader calls;
};

/* That, as bytes, for a live turn whose guest is blocked. Check the buffer's status. */
struct buffer driver_save_pause(struct driver *driver);

/* The inverse, for bytes that may be forged. calls_load reads the rest. */
struct pause pause_open(isolet_bytes saved, const isolet_limits *ceiling);
