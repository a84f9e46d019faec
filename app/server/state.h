/* A session of the library, with what its caller declared. A run that calls the caller's tools has a session
 * too, since that is what can pause. A status other than STATUS_OK comes with a problem(). */
#pragma once

#include "server/reply.h"
#include "server/tenant.h"

#include <yyjson.h>

/* The operator's tools and the caller's. Zero it first. */
struct declared {
    char *json; /* the caller's; NULL if there was no list */
    isolet_tools *tools;
    uint64_t policy; /* the serial of that which `tools` was made under */
};

/* One thread at a time uses it. Zero it first. */
struct state {
    struct tenant *tenant; /* each job sets these two */
    const struct policy *policy;

    struct image_name image;
    isolet_session *session; /* NULL while shelved */
    isolet_buffer shelved;
    bool is_paused, allows_divergence;
    struct declared tools, turn_tools; /* for turns that name none, and of the latest turn if it did */
    isolet_limits asked;               /* by the caller; those that it did not name are as high as can be */

    /* Of what the database has. The library reads only the end of earlier bytes. */
    char saved_end[128];
    size_t saved_end_size;
    uint64_t saved_options; /* a checksum */
};

/* Lists the members of `object`, if it is not NULL, as NAME=value. Call caller_env_clear whatever the
 * outcome. */
bool caller_env_read(yyjson_val *object, struct words *env);
void caller_env_clear(struct words *env);

/* Each is as high as its type goes. */
isolet_limits highest_limits(void);

/* Gives a new state the image that the caller named, or for NULL the default. */
enum status state_begin(struct state *state, yyjson_val *image);

/* Then starts it empty, or from `saved`. `tools`, `limits` and `env` are the caller's, or NULL. */
enum status state_open(struct state *state, yyjson_val *tools, yyjson_val *limits, yyjson_val *env,
                       const isolet_bytes *saved);

enum status state_engine(const struct state *state, isolet_engine **out);

/* Those of a turn that names the limits in `object`, which may be NULL. One above the tenant's is refused. */
enum status state_limits(const struct state *state, yyjson_val *object, isolet_limits *out);

/* `list` may be NULL. */
bool state_set_turn_tools(struct state *state, yyjson_val *list);

/* Options for starting or resuming the latest turn. */
enum status state_options(struct state *state, isolet_run_options *out);

/* Gives up the isolate, and keeps a few compressed bytes instead. */
void state_shelve(struct state *state);

/* After this there is a session. */
enum status state_unshelve(struct state *state);

/* `twin` needs only its tenant and policy. */
enum status state_fork(struct state *state, struct state *twin);

/* Gives up the paused turn. */
enum status state_roll_back(struct state *state);

/* Appends the line of JSON that an import takes. */
enum status state_export(struct state *state, struct evbuffer *out);

/* What the database lacks of a state. */
struct saving {
    bool is_whole; /* set this first; otherwise the piece is to be appended */
    isolet_buffer piece;
    struct evbuffer *options; /* NULL if they are as they were */
};

/* From now on the state takes `saving` to be in the database. */
enum status state_save(struct state *state, struct saving *saving);

/* Makes a shelved state from what the database has, and takes over `saved`. Returns false after a problem. */
bool state_restore(struct state *state, isolet_buffer saved, isolet_bytes options);

void state_clear(struct state *state);
