/* The threads that guests execute on. The loop gives them tasks, a time slice each, and gets them back. */
#ifndef SERVER_WORKERS_H
#define SERVER_WORKERS_H

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

struct task {
    STAILQ_ENTRY(task) link;
    void (*work)(struct task *task); /* on a worker */
    void (*back)(struct task *task); /* then on the loop */
    double spent;                    /* seconds of work so far */
};

/* There is one pool in a process. Returns false after a problem. */
bool workers_start(struct event_base *base, size_t count);

/* The task is the workers' until it is back. */
void workers_submit(struct task *task);

/* No task may be out. */
void workers_stop(void);

#endif
