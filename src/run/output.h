/* A run's stdout and stderr, under one limit, and the order in which they were written. */
#ifndef ISOLET_RUN_OUTPUT_H
#define ISOLET_RUN_OUTPUT_H

#include "base/buffer.h"

struct output {
    struct buffer streams[2];
    size_t reported[2];
    uint64_t room;
    bool truncated, is_starved;
    bool events;
    struct buffer order; /* where each unreported stretch of one stream ends */
    size_t order_next;
};

void output_init(struct output *output, uint64_t limit, bool events);
void output_clear(struct output *output);

/* Counts against the limit what an earlier part of the same run wrote. */
static inline void output_spend(struct output *output, uint64_t size)
{
    output->room -= size < output->room ? size : output->room;
}

/* Keeps what fits, in whole characters. */
void output_write(struct output *output, isolet_stream stream, isolet_bytes bytes);

static inline bool output_has_event(const struct output *output)
{
    return output->order_next < output->order.size;
}

/* Fills an OUTPUT event, or returns false. A character that is only begun waits, unless `last`. */
bool output_next(struct output *output, bool last, isolet_event *event);

static inline isolet_bytes output_bytes(const struct output *output, isolet_stream stream)
{
    return buffer_bytes(&output->streams[stream - ISOLET_STDOUT]);
}

#endif
