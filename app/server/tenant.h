/* The tenants, and all that the service holds for each. These are only for the loop's thread, unless it says
 * otherwise. */
#pragma once

#include "server/policy.h"
#include "server/workers.h"

/* Counts that only grow. */
struct totals {
    uint64_t requests, runs, calls;
    uint64_t micros; /* on the workers */
};

/* What a tenant has in the database. */
struct holdings {
    int64_t sessions, waiting;
    int64_t live; /* those that are either */
    int64_t bytes;
};

/* For quota.c and ledger.c. */
struct account {
    struct totals counted; /* by this process */
    struct totals saved;   /* the part of that which is in the database */
    struct totals shared;  /* all that the database has, from every replica */
    uint64_t refusals;
    uint64_t period, period_base;     /* when the latest period began, and the total of `micros` then */
    double tokens, refilled;          /* for requests */
    uint64_t new_keys, new_key_bytes; /* since its keys were last pruned */
    struct holdings stored;
    uint64_t changes;       /* to `stored`, by this process */
    unsigned missed_counts; /* in a row that came too late to be used */
};

/* For store.c. */
struct entry_lists {
    TAILQ_HEAD(entries, store_entry) live, finished, warm;
    size_t finished_count, warm_count;
};

/* It lasts as long as the process, even if the file ceases to list it. */
struct tenant {
    struct tenant *next;
    char name[TENANT_NAME_MAX + 1];
    struct policy *policy; /* the latest */
    bool is_listed;

    size_t jobs, running;   /* all of its jobs, and those that count against its quota */
    double used;            /* when its latest job ended */
    atomic_llong sessions;  /* with waiting runs, in memory or in the database. Any thread may use it */
    uint64_t held;          /* bytes of this process's memory */
    atomic_ullong sending;  /* bytes of replies that are being loaded or sent. Any thread may use it */
    uint64_t worker_memory; /* as of the latest tenants_worker_memory that noted it */

    struct account account;
    struct entry_lists entries;
    struct share share;
    struct command_queue commands;
    struct tenant_engine *engines;
    pthread_mutex_t opening, copying; /* while an engine is made, and while a file is copied for a reply */
};

/* Reads and tries the policies, and then puts them in force. After a failure, which has left a problem(), the
 * earlier ones stay. */
isolet_status tenants_load(void);
void tenants_free(void);

/* NULL if there is none. Without --config there is just this one. */
struct tenant *tenants_first(void);

#define FOR_EACH_TENANT(each) for (struct tenant *each = tenants_first(); each; each = each->next) // NOLINT

struct tenant *tenant_with_key(const struct sha256 *key);

/* Counts `bytes` of memory against the tenant, in place of those in `*held`. */
void tenant_hold(struct tenant *tenant, uint64_t *held, uint64_t bytes);

/* ---- Engines. Each tenant has its own for each image, so it has its own worker processes and caches ---- */

/* Lends it for as long as the tenant has a job. Any thread may call it. */
isolet_status tenant_engine(struct tenant *tenant, const char *image, isolet_engine **out);

/* The tenant must have no job, and no session of the library. */
void tenant_close_engines(struct tenant *tenant);

struct worker_totals {
    size_t processes;
    uint64_t memory;
};

/* Any thread may call it, but only the loop's with `notes`, which sets each tenant's `worker_memory`. */
struct worker_totals tenants_worker_memory(bool notes);
