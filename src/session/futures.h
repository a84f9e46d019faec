/* A guest's table of the calls that it has started and not yet taken or dropped. */
#ifndef ISOLET_SESSION_FUTURES_H
#define ISOLET_SESSION_FUTURES_H

#include "session/tools.h"

enum future_state { FUTURE_OPEN, FUTURE_ANSWERED, FUTURE_DELIVERED };

struct future {
    uint32_t handle;
    enum future_state state;
    bool noticed; /* by whoever drives the guest */
    bool is_final;
    struct request request; /* it owns the text, until it is answered */
    uint64_t checksum;      /* of that text */
    uint64_t arrival;
    struct buffer reply;
};

struct futures {
    struct buffer table; /* in the order started */
    uint64_t arrivals;
    size_t request_bytes;
    bool started, dropped; /* since the driver last looked */
};

// NOLINTBEGIN(bugprone-macro-parentheses): `future` is declared here
#define FOR_EACH_FUTURE(future, futures)                                                                     \
    for (struct future *future = (struct future *)(futures)->table.data;                                     \
         future && (char *)future < (futures)->table.data + (futures)->table.size; future++)
// NOLINTEND(bugprone-macro-parentheses)

static inline size_t futures_count(const struct futures *futures)
{
    return futures->table.size / sizeof(struct future);
}

/* Copies `request`, which may be empty. NULL without memory. Adding or closing moves the other futures. */
struct future *futures_add(struct futures *futures, uint32_t handle, const struct request *request);
void futures_close(struct futures *futures, struct future *future);
void futures_clear(struct futures *futures);

struct future *futures_find(const struct futures *futures, uint64_t handle);

/* Takes over `reply`, and leaves it empty. */
void futures_answer(struct futures *futures, struct future *future, struct buffer *reply);

/* The undelivered future that was answered first, or NULL. */
struct future *futures_first_answered(const struct futures *futures);

/* Append a reply of docs/guest-abi.md. */
void reply_put_value(struct buffer *reply, isolet_bytes json);
void reply_put_error(struct buffer *reply, isolet_bytes message);

/* Lends the value of such a reply; false for an error. */
bool reply_value(isolet_bytes reply, isolet_bytes *json);

#endif
