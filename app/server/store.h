/* The sessions and waiting runs in memory, by their ids. With --state these are only copies of what the
 * database has. They are only for the loop's thread, unless it says otherwise. */
#pragma once

#include "server/state.h"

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
    struct tenant *tenant;
    struct state state; /* its job's, while it has one */
    bool is_session;    /* otherwise it is one run, and ends with that */

    struct id_link names[ID_KINDS];
    bool is_waiting, is_portable;
    struct job *job, *next_job;
    uint64_t reply_cost;    /* of the next member, even once that has been given up */
    struct reply *reply;    /* the latest one that named the run; NULL once it has been given up */
    struct sha256 answered; /* of the request that it was for */
    int64_t version;        /* of the record in the database that `state` is a copy of, or 0 */
    uint64_t grown,
        held; /* bytes of this process: that its turns have taken, and that count against its tenant */

    TAILQ_ENTRY(store_entry) by_use, by_warmth;
    enum { ENTRY_LOOSE, ENTRY_LIVE, ENTRY_FINISHED } list; /* that `by_use` is in; a loose one is in none */
    bool is_warm, is_counted;
    double used;
};

/* Any thread may call these four. */
struct id id_new(void);
/* The entry is loose until store_keep. It is refused, with a problem(), if the tenant has too many. */
enum status store_entry_new(struct tenant *tenant, const struct policy *policy, bool is_session,
                            struct store_entry **out);
void store_entry_free(struct store_entry *entry);

/* What a caller may know of a session. */
struct session_outline {
    const char *id, *image;
    const char *run; /* NULL unless it waits */
    bool is_portable;
};

void session_put_outline(struct evbuffer *out, const struct policy *policy, struct session_outline session);

/* Empty unless the text is an id. */
struct id id_from(isolet_bytes text);

/* Leaves a problem() for an id that the tenant does not have, and returns its status. */
enum status id_is_unknown(enum id_kind kind);

/* Finding an entry puts off its expiry. */
struct store_entry *store_find(struct tenant *tenant, enum id_kind kind, const struct id *id);

/* An empty entry under this id, to be filled from the database. */
struct store_entry *store_add_blank(struct tenant *tenant, enum id_kind kind, const struct id *id);

struct session_outline store_outline(const struct store_entry *entry);

/* Gives `entry` this id in place of the one it had; an empty one leaves it without. Any other copy of the
 * same record is removed. */
void store_name(struct store_entry *entry, enum id_kind kind, const struct id *id);

/* Takes note of the state that a job has left. A finished run stays a while, for a repeated request. */
void store_keep(struct store_entry *entry);

/* The part of that which counts its memory against its tenant. */
void store_count_memory(struct store_entry *entry);

/* Makes it loose, and frees it unless it has a job. */
void store_remove(struct store_entry *entry);

/* Removes what has been idle for `idle` seconds. If memory is tight, finished runs and large replies go too.
 */
void store_expire(struct tenant *tenant, double idle);

/* The entry that should give up its isolate now, or NULL. It is not offered twice. */
struct store_entry *store_take_coldest(struct tenant *tenant);

/* What the tenant has, in memory or else in the database. */
struct holdings store_count(const struct tenant *tenant);
