/* The threads that run programs, and how they share their time. There is one pool in a process. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

enum { AGES = 3 };

/* One tenant's place at the workers. Its members are the pool's. */
struct share {
    TAILQ_ENTRY(share) link;
    STAILQ_HEAD(errands, errand) queues[AGES];
    double given[AGES], total; /* seconds */
    size_t queued, out;
};

/* Work that comes to the workers again and again, for a step each time. Set `share`, and zero the rest. */
struct errand {
    STAILQ_ENTRY(errand) link;
    struct share *share;
    double spent; /* seconds of work so far */
};

struct worker_hooks {
    void (*step)(struct errand *errand);      /* on a worker */
    void (*come_back)(struct errand *errand); /* then on the loop */
};

void share_init(struct share *share);

/* With `has_rivals` there are several shares. Returns false after a problem. */
bool workers_start(struct event_base *base, size_t count, bool has_rivals, struct worker_hooks hooks);

/* The errand is the workers' until it comes back. */
void workers_submit(struct errand *errand);

/* No errand may be out. */
void workers_stop(void);
