/* The policy of a grant of the network: which requests a program may make, and what the host adds to them.
 * It does no I/O, and never changes once it is made. A refusal is ISOLET_E_ARGUMENT, in words for the
 * program.
 */
#pragma once

#include "base/base.h"

#include <sys/socket.h>

enum { URL_MAX = 16 << 10 };

/* A URL in its one spelling: "scheme://host[:port]/path[?query]". */
struct url {
    char *text;
    size_t path_at, query_at; /* the second is the end if there is no query */
};

struct policy {
    struct buffer prefixes, headers;
    struct buffer methods; /* their names, with ", " between them */
    bool needs_tls;
};

/* Clear it afterwards, whatever the outcome. */
isolet_status policy_init(struct policy *policy, const isolet_network_options *options);
void policy_clear(struct policy *policy);

/* Judges a hostile request. Only `out` may be asked for; free its text. */
isolet_status policy_judge(const struct policy *policy, isolet_bytes method, isolet_bytes url,
                           struct url *out);

/* Whether a request that has passed may connect to this address, which its host resolved to. */
bool policy_allows_address(const struct policy *policy, const struct sockaddr *address);

/* Judges one of the program's headers. It is not to be sent if `*is_replaced`: the host sets that one. */
isolet_status policy_judge_header(const struct policy *policy, const struct url *url, isolet_bytes name,
                                  isolet_bytes value, bool *is_replaced);

/* Goes through the headers that the host adds to a request for `url`. Start `*next` at 0. */
bool policy_next_header(const struct policy *policy, const struct url *url, size_t *next, isolet_header *out);

/* Overwrites with asterisks each secret that a server has repeated. */
void policy_hide_secrets(const struct policy *policy, struct buffer *text);
