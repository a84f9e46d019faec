/* What the operator chose on the command line. */
#pragma once

#include "base/base.h"
#include "common/options.h"

/* It does not change once the service has started, so any thread may read it. */
struct config {
    struct settings settings; /* what each tenant's policy starts from */
    struct words runners;
    const char *listen;
    const char *tenants_path, *state, *audit_path; /* each may be NULL */
    uint64_t workers, connections_max, running_max, sessions_max;
    uint64_t body_max, memory_max;
    double idle, client_timeout, drain;
    bool logs, audits_content, is_child;

    double started; /* by seconds_now */
    bool has_token;
    struct sha256 token;
    struct event_base *base; /* only for the loop's thread */
};

extern struct config config;
