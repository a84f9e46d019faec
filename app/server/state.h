/* A session of the library, with the tools and limits that its caller declared. A run that calls the caller's
 * tools has a session too, since that is what can pause. One thread at a time uses a state.
 *
 * A function that returns a status other than STATUS_OK leaves its reason in problem(). */
#ifndef SERVER_STATE_H
#define SERVER_STATE_H

#include "common/json.h"
#include "server/status.h"

/* The operator's tools and the caller's. Zero it first. */
struct declared {
    char *json; /* the caller's; NULL if there was no list */
    isolet_tools *tools;
};

/* Zero it first. */
struct state {
    isolet_session *session; /* NULL while parked */
    isolet_buffer parked;
    bool is_paused;
    struct declared tools, turn_tools; /* for turns that name none, and of the latest turn if it did */
    isolet_limits limits;
};

/* `list` may be NULL. */
bool declared_read(struct declared *declared, yyjson_val *list);
void declared_clear(struct declared *declared);

/* Starts empty, or from `saved`. `tools` and `limits` are the caller's, or NULL. */
enum status state_open(struct state *state, yyjson_val *tools, yyjson_val *limits, const isolet_bytes *saved);

/* Gives up the isolate, and keeps a few compressed bytes instead. */
void state_park(struct state *state);

/* After this there is a session. */
enum status state_wake(struct state *state);

enum status state_fork(struct state *state, struct state *twin);

/* Gives up the paused turn. */
enum status state_roll_back(struct state *state);

/* Appends the line of JSON that an import takes. */
enum status state_export(struct state *state, struct evbuffer *out);

/* Options for starting or resuming the latest turn. */
isolet_run_options state_options(const struct state *state);

void state_clear(struct state *state);

#endif
