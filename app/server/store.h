/* The sessions and waiting runs, by their ids. Only for the loop's thread, except where it says otherwise. */
#ifndef SERVER_STORE_H
#define SERVER_STORE_H

#include "common/digest.h"
#include "server/state.h"

#include <sys/queue.h>

enum id_kind { ID_SESSION, ID_RUN, ID_KINDS };

/* 128 random bits in hexadecimal, or empty. */
struct id {
    char text[33];
};

struct name {
    LIST_ENTRY(name) link;
    struct id id;
    struct entry *entry;
};

struct entry {
    struct state state; /* its job's, while it has one */
    bool is_session;    /* otherwise it is one run, and ends with that */

    struct name names[ID_KINDS];
    bool is_waiting;
    struct job *job, *next_job;
    struct reply *reply;    /* the latest one that named the run; NULL once it has been given up */
    struct digest answered; /* of the request that it was for */

    TAILQ_ENTRY(entry) by_use, by_warmth;
    enum { ENTRY_LOOSE, ENTRY_LIVE, ENTRY_FINISHED } shelf;
    bool is_warm, is_counted;
    double used;
};

struct store_counts {
    size_t sessions, waiting;
};

/* Any thread may call these three. */
struct id id_new(void);
/* NULL after a problem, if there are too many. The entry is loose until store_keep. */
struct entry *entry_new(bool is_session);
void entry_free(struct entry *entry);

/* Finding an entry puts off its expiry. */
struct entry *store_find(enum id_kind kind, isolet_bytes id);

/* Gives `entry` this id in place of the one it had; an empty one leaves it without. */
void store_name(struct entry *entry, enum id_kind kind, const struct id *id);

/* Takes note of the state that a job has left. A finished run stays a while, for a repeated request. */
void store_keep(struct entry *entry);

/* Makes it loose, and frees it unless it has a job. */
void store_remove(struct entry *entry);

/* Removes what has been idle for `idle` seconds. If memory is tight, finished runs and large replies go too.
 */
void store_expire(double idle);

/* The entry that should give up its isolate now, or NULL. It is not offered twice. */
struct entry *store_take_coldest(void);

struct store_counts store_count(void);

#endif
