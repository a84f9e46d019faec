/* The sessions and waiting runs, by their ids. A status other than STATUS_OK comes with a problem(). */
#pragma once

#include "base/base.h"
#include "common/grants.h"
#include "server/reply.h"

#include <sys/queue.h>
#include <yyjson.h>

/* ---- An entry's state ---- */

/* The operator's tools and the caller's. Zero it first. */
struct declared {
    char *json; /* the caller's; NULL if there was no list */
    isolet_tools *tools;
};

/* A session of the library, with the tools and limits that its caller declared. A run that calls the caller's
 * tools has a session too, since that is what can pause. One thread at a time uses a state. Zero it first. */
struct state {
    isolet_session *session; /* NULL while shelved */
    isolet_buffer shelved;
    bool is_paused, allows_divergence;
    struct declared tools, turn_tools; /* for turns that name none, and of the latest turn if it did */
    isolet_limits limits;
};

/* `list` may be NULL. */
bool declared_read(struct declared *declared, yyjson_val *list);

/* Sets the limits that `object` names, if it is not NULL. One above the operator's is a problem. */
bool caller_limits_read(yyjson_val *object, isolet_limits *limits);

/* Lists the members of `object`, if it is not NULL, as NAME=value. Call caller_env_clear whatever the
 * outcome. */
bool caller_env_read(yyjson_val *object, struct words *env);
void caller_env_clear(struct words *env);

/* Starts empty, or from `saved`. `tools`, `limits` and `env` are the caller's, or NULL. */
enum status state_open(struct state *state, yyjson_val *tools, yyjson_val *limits, yyjson_val *env,
                       const isolet_bytes *saved);

/* Gives up the isolate, and keeps a few compressed bytes instead. */
void state_shelve(struct state *state);

/* After this there is a session. */
enum status state_unshelve(struct state *state);

enum status state_fork(struct state *state, struct state *twin);

/* Gives up the paused turn. */
enum status state_roll_back(struct state *state);

/* Appends the line of JSON that an import takes. */
enum status state_export(struct state *state, struct evbuffer *out);

/* Options for starting or resuming the latest turn. */
isolet_run_options state_options(const struct state *state);

void state_clear(struct state *state);

/* ---- Entries, which are only for the loop's thread unless it says otherwise ---- */

enum id_kind { ID_SESSION, ID_RUN, ID_KINDS };

/* 128 random bits in hexadecimal, or empty. */
struct id {
    char text[33];
};

struct id_link {
    LIST_ENTRY(id_link) link;
    struct id id;
    struct store_entry *entry;
};

struct store_entry {
    struct state state; /* its job's, while it has one */
    bool is_session;    /* otherwise it is one run, and ends with that */

    struct id_link names[ID_KINDS];
    bool is_waiting, is_portable;
    struct job *job, *next_job;
    uint64_t reply_cost;    /* of the next member, even once that has been given up */
    struct reply *reply;    /* the latest one that named the run; NULL once it has been given up */
    struct sha256 answered; /* of the request that it was for */

    TAILQ_ENTRY(store_entry) by_use, by_warmth;
    enum { ENTRY_LOOSE, ENTRY_LIVE, ENTRY_FINISHED } list; /* that `by_use` is in; a loose one is in none */
    bool is_warm, is_counted;
    double used;
};

struct store_counts {
    size_t sessions, waiting;
};

/* Any thread may call these three. */
struct id id_new(void);
/* NULL after a problem, if there are too many. The entry is loose until store_keep. */
struct store_entry *store_entry_new(bool is_session);
void store_entry_free(struct store_entry *entry);

/* Finding an entry puts off its expiry. */
struct store_entry *store_find(enum id_kind kind, isolet_bytes id);

/* Gives `entry` this id in place of the one it had; an empty one leaves it without. */
void store_name(struct store_entry *entry, enum id_kind kind, const struct id *id);

/* Takes note of the state that a job has left. A finished run stays a while, for a repeated request. */
void store_keep(struct store_entry *entry);

/* Makes it loose, and frees it unless it has a job. */
void store_remove(struct store_entry *entry);

/* Removes what has been idle for `idle` seconds. If memory is tight, finished runs and large replies go too.
 */
void store_expire(double idle);

/* The entry that should give up its isolate now, or NULL. It is not offered twice. */
struct store_entry *store_take_coldest(void);

struct store_counts store_count(void);
