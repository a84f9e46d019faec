/* What the operator chose, and how near the process is to the memory that the operator allows. */
#pragma once

#include "base/base.h"
#include "common/options.h"

/* It does not change once the service has started, so any thread may read it. */
struct config {
    struct settings settings; /* its limits are the most that a caller may ask for */
    struct words runners;
    const char *listen;
    uint64_t workers, connections_max, running_max, sessions_max;
    uint64_t body_max, memory_max;
    double idle, client_timeout, drain;
    bool logs;

    bool has_token;
    struct sha256 token;
    struct event_base *base; /* only for the loop's thread */
};

extern struct config config;

/* ---- Memory. These are only for the loop's thread, unless it says otherwise ---- */

/* Returns false after a problem. */
bool memory_start(void);

/* Resident bytes that no file backs, as of a few milliseconds ago. */
uint64_t memory_used(void);

/* Near the bound: no new work is taken. */
bool memory_is_tight(void);

/* The bytes to give up at once, or 0. */
uint64_t memory_excess(void);

/* Whether `bytes` more would stay within the bound. */
bool memory_has_room(uint64_t bytes);

/* What one more reply may cost: a quarter of the bound, or what is left of it. Any thread may call it. */
uint64_t memory_for_a_reply(void);
