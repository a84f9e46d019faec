/* A set of confined worker processes, as their host sees them. Threads may share all of this. */
#pragma once

#include "worker/channel.h"
#include "worker/orders.h"

struct workers;
struct worker;

/* Starts none yet. Each will get the two descriptors, which are borrowed for the set's life and may be -1,
 * and will have at most `capacity` users. */
isolet_status workers_new(struct worker_setup setup, int image, int code, size_t capacity,
                          struct workers **out);

/* None may have a user. */
void workers_free(struct workers *workers);

/* Fills `processes` as far as it can, and returns how many there are. */
size_t workers_list(const struct workers *workers, int *processes, size_t capacity);

/* Becomes a user of a worker that has room. With `may_start` false, `*out` is NULL if there is none. */
isolet_status workers_join(struct workers *workers, bool may_start, struct worker **out);
void worker_leave(struct worker *worker);

/* A report, and the bytes that came after it. */
struct reply {
    struct report report;
    isolet_bytes bytes;
    struct buffer storage;
    bool was_read; /* after a loss: the worker may have begun on the orders */
};

/* Sends the orders, which it then takes out of `request`, and waits for a reply of at most `most` bytes. A
 * failure is either the worker's own status, or else the worker is lost. */
isolet_status worker_ask(struct worker *worker, struct buffer *request, size_t most, struct reply *reply);

/* worker_ask for a single order without bytes, whose reply does not matter. */
isolet_status worker_tell(struct worker *worker, struct order order);

/* For first orders: joins a worker and asks it, and tries another if that is lost. Orders that may run a
 * guest, which might be what ended it, are given again only if it had not read them. `*out` is the last
 * worker, or NULL. */
isolet_status workers_ask_any(struct workers *workers, isolet_bytes request, bool runs_guest,
                              struct reply *reply, struct worker **out);

/* Ends a worker that has broken the rules. Returns a failure with the words of worker_loss. */
isolet_status worker_distrust(struct worker *worker);

/* NULL, or why it is of no more use. */
const char *worker_loss(const struct worker *worker);
