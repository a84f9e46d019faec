/* The work that one request asks for. It goes back and forth between the loop, which has its connection, its
 * timers and its commands, and the workers, which do whatever takes time. Only one of them has it at a time.
 */
#pragma once

#include "common/tools.h"
#include "server/http.h"
#include "server/work.h"

struct job {
    struct work work;
    STAILQ_ENTRY(job) in_queue;
    double spent; /* seconds of work so far */

    /* The rest is the loop's at all times. */
    LIST_ENTRY(job) link;
    struct exchange *exchange; /* NULL while there is no client */
    bool is_repeatable;
    struct sha256 digest;       /* of its body, if it is repeatable */
    bool streams, is_streaming; /* the client wants events, and has had their head */
    bool is_out, is_cancelled, is_shed, is_shelving;
    uint64_t touched;
    uint64_t reserved; /* as in its request, until its first step is over */
    struct event *timer, *grace;
    struct commands commands;
};

struct job_request {
    struct exchange *exchange;
    struct request *request;
    struct store_entry *entry;
    work_action *action;
    /* For answers: that of the body. If its client goes, it stands still for a while, for job_attach. */
    const struct sha256 *digest;
    uint64_t reserved; /* bytes of memory that reading the body will take */
};

/* There is one pool of workers in a process. Returns false after a problem. */
bool workers_start(struct event_base *base, size_t count);

/* No job may be out. */
void workers_stop(void);

/* Starts a job, or refuses the request if its entry is busy. */
void job_start(const struct job_request *request);

/* Gives a repeatable job to the client that has repeated it. */
void job_attach(struct job *job, struct exchange *exchange, const struct request *request);

/* Replies as a job would have, with `reply`. */
void job_repeat_reply(struct exchange *exchange, const struct request *request, struct reply *reply);

void job_cancel(struct job *job);
void jobs_cancel_all(void);
size_t jobs_count(void);

/* The bytes of memory that the jobs at work have been promised, for their bodies and their replies. */
uint64_t jobs_promised(void);

/* Has an entry shelved, if one should be. */
void jobs_shelve_coldest(void);
