/* The tool calls of one run that --tools commands are answering, side by side. */
#ifndef COMMON_CALLS_H
#define COMMON_CALLS_H

#include "common/toolset.h"

#include <event2/event.h>
#include <isolet.h>
#include <sys/queue.h>

/* Set the first five members, and zero the rest. */
struct calls {
    struct event_base *base;
    const struct toolset *tools;
    uint64_t answer_max;
    void (*ready)(void *context); /* there is something for calls_deliver; or NULL */
    void *context;
    LIST_HEAD(, call) all;
};

/* Starts the command of a CALL event, or kills that of a DROP event. */
void calls_handle(struct calls *calls, const isolet_event *event);

/* Gives `run` the answers that have come, and returns whether there were any. */
bool calls_deliver(struct calls *calls, isolet_run *run);

/* Kills the commands that are left. */
void calls_clear(struct calls *calls);

#endif
