/* A grant of the network, and the HTTP requests that one run makes under it. */
#pragma once

#include "net/policy.h"

#include <stdatomic.h>

/* It never changes once it is made, so runs on any thread share it. */
struct isolet_network {
    atomic_size_t references;
    struct policy policy;
    int64_t timeout;
    bool is_early;
    struct x509_store_st *trusted; /* or NULL */
};

isolet_status network_new(const isolet_network_options *options, isolet_network **out);

/* Both accept NULL. */
isolet_network *network_retain(isolet_network *network);
void network_release(isolet_network *network);

/* A run's requests in flight, and its connections, which no other run shares. */
struct requests;

/* `reply_max` bounds the JSON of one reply. */
isolet_status requests_new(const isolet_network *network, size_t reply_max, struct requests **out);
void requests_free(struct requests *requests);

/* Takes a hostile call of docs/guest-abi.md. One that is refused ends like any other that fails. */
isolet_status requests_start(struct requests *requests, const isolet_call *call);
void requests_cancel(struct requests *requests, uint64_t id);

/* Does what needs no waiting. Replies in flight may take `room` bytes together. */
isolet_status requests_advance(struct requests *requests, uint64_t room);

/* When to advance them again; INT64_MAX if there is none. */
int64_t requests_due(const struct requests *requests);

/* Lends the outcome of a request that has ended, as calls_answer takes it, until that request is cancelled.
 */
bool requests_next_ended(const struct requests *requests, uint64_t *id, isolet_call_state *state,
                         isolet_bytes *content);
