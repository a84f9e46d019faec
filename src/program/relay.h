/* A compiled program's run in a worker. It needs nothing of the host, so all of it is there. Each pair of
 * functions below is the host's side and the worker's side of one message. */
#pragma once

#include "program/compiler.h"
#include "run/run.h"
#include "worker/workers.h"

struct relay {
    struct buffer options; /* until the run has started */
    bool is_isolated;
    size_t reply_max; /* of an isolated run */
    unsigned cancels; /* sent so far */
    struct worker *worker;
    uint64_t handle;
    struct reply reply;
};

isolet_status relay_put_command(struct relay *relay, const isolet_wasm_options *options,
                                const isolet_limits *limits);
isolet_status relay_put_isolated(struct relay *relay, const isolet_isolated_options *options,
                                 size_t reply_max);
isolet_status relay_serve_start(isolet_engine *engine, bool is_isolated, isolet_bytes options,
                                isolet_run **out);

/* Works until there is an event, and passes on the output. After DONE, `result` is for one of the next two.
 */
isolet_status relay_step(struct relay *relay, isolet_run *run, const struct program *program,
                         isolet_event *event, struct reader *result);
isolet_status relay_read_result(struct relay *relay, isolet_run *run, struct reader *result);
isolet_status relay_read_reply(struct relay *relay, struct reader *result, isolet_isolated_code *code,
                               struct buffer *text);
isolet_status relay_serve_step(isolet_run *run, struct report *report, struct buffer *out);

/* The traits of ORDER_LOAD. The module's size is above them. */
enum { TRAIT_MAY_BRIDGE = 1, TRAIT_EMPTY_MEMORY = 2, TRAIT_BITS = 2 };

/* After a failure: NULL, or why the run has gone with its worker. */
const char *relay_loss(const struct relay *relay);

void relay_clear(struct relay *relay);
