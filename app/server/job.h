/* The work that one request asks for. It goes back and forth between the loop, which has its connection, its
 * timers and its commands, the workers, which do whatever takes time, and the database. Only one of them has
 * it at a time.
 */
#pragma once

#include "common/tools.h"
#include "server/http.h"
#include "server/ticket.h"

struct job {
    struct errand errand; /* first */
    struct work work;
    struct ticket *ticket; /* or NULL */

    /* The rest is the loop's at all times. */
    LIST_ENTRY(job) link;
    struct exchange *exchange; /* NULL while there is no client */
    char *request_id;          /* or NULL */
    bool is_repeatable;
    struct sha256 digest;       /* of its body, if it is repeatable */
    bool streams, is_streaming; /* the client wants events, and has had their head */
    bool is_out, is_cancelled, is_shelving;
    bool is_running; /* it counts against its tenant's quota-running */
    enum shedding shedding;
    double began, billed; /* the second is the part of its errand's time that the tenant has been charged */
    uint64_t touched, held;
    uint64_t reserved; /* as in its request, until its first step is over */
    struct event *timer, *grace;
    struct commands commands;
};

struct job_request {
    struct exchange *exchange;
    struct request *request;
    struct ticket_order order;
    const char *route, *path; /* its pattern, and the file that it names or NULL */
    bool names_entry;
    struct store_entry *entry; /* with --state, NULL if there is no copy in memory */
    work_action *action;       /* NULL if the database alone answers */
    /* For answers: that of the body. If its client goes, it stands still for a while, for job_attach. */
    const struct sha256 *digest;
    uint64_t reserved; /* bytes of memory that reading the body will take */
};

/* Starts the workers. Returns false after a problem. */
bool jobs_start(void);

/* Starts a job, or refuses the request if its entry is busy. */
void job_start(const struct job_request *request);

/* Gives a repeatable job to the client that has repeated it. */
void job_attach(struct job *job, struct exchange *exchange, const struct request *request);

/* Replies as a job would have, with `reply`. */
void job_repeat_reply(struct exchange *exchange, const struct request *request, struct reply *reply);

void job_cancel(struct job *job);

/* Cancels the tenant's jobs that have this X-Request-Id or Idempotency-Key, and returns whether there were
 * any. */
bool jobs_cancel_named(const struct tenant *tenant, const char *name);

/* Cancels them all, since the service is stopping. With `spares_repeatable`, those go on whose reply the
 * database will keep for a repeat. */
void jobs_stop(bool spares_repeatable);

size_t jobs_count(void);

/* The bytes of memory that the jobs at work have been promised, for their bodies and their replies. */
uint64_t jobs_promised(void);

/* Renews the jobs' claims in the database. Call it a few times a second. */
void jobs_renew(void);

/* Lets what the tenant has left unused expire, and gives up memory if it is short. Likewise. */
void jobs_tidy(struct tenant *tenant);

/* A new line of the audit log, with the id that the request named. */
struct evbuffer *job_request_audit(const struct job_request *request);
