/* The host's side of a turn that is not over, as bytes: its limits, the time it has used, and its calls. */
#ifndef ISOLET_SESSION_PAUSE_H
#define ISOLET_SESSION_PAUSE_H

#include "session/calls.h"

struct pause {
    isolet_limits limits;
    int64_t cpu, wall; /* used so far */
    uint64_t digest;   /* guest_digest */
    struct reader calls;
};

/* The guest is blocked, and has been given every answer that has arrived. */
void pause_save(const struct calls *calls, const struct guest *guest, int64_t wall, struct buffer *out);

/* These two read bytes that may be forged. */
struct pause pause_open(isolet_bytes saved, const isolet_limits *ceiling);
isolet_status pause_load_calls(struct pause *pause, struct calls *calls);

/* Checks that a rebuilt guest stands where the saved one did, and announces the calls that are still open. */
isolet_status pause_continue(struct calls *calls, struct guest *guest, uint64_t digest, uint64_t turn);

#endif
