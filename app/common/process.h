/* Child processes on an event loop, with their input given and their output collected.
 * One thread uses them all. */
#ifndef COMMON_PROCESS_H
#define COMMON_PROCESS_H

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

struct process;

struct process_outcome {
    int start_error; /* an errno if it could not be started */
    bool overflowed; /* it was killed for writing too much */
    int status;      /* as from waitpid */
    struct evbuffer *out;
    struct evbuffer *err; /* only the end of it */
};

struct process_request {
    char *const *argv;
    const char *folder;
    struct evbuffer *input; /* the process takes it over */
    uint64_t output_max;
    /* Called once, from the loop. The outcome is lent, and the process is gone afterwards. */
    void (*ended)(void *context, const struct process_outcome *outcome);
    void *context;
};

/* Starts a program without a shell. While very many are running, it waits its turn. */
struct process *process_start(struct event_base *base, const struct process_request *request);

/* Kills the process and whatever it started. `ended` is not called. */
void process_kill(struct process *process);

/* Runs the loop until every killed process has gone. */
void process_await_all(struct event_base *base);

#endif
