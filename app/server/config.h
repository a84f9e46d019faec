/* What the operator chose. It does not change once the service has started, so any thread may read it. */
#ifndef SERVER_CONFIG_H
#define SERVER_CONFIG_H

#include "base/digest.h"
#include "common/options.h"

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

#endif
