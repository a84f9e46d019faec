/* Counts for Prometheus. Only for the loop's thread. */
#pragma once

#include "server/reply.h"

void metrics_count_reply(enum status status, double seconds);
void metrics_count_run(isolet_outcome outcome, const isolet_stats *stats);

/* Appends them all, in Prometheus's text format. `jobs` is the number of requests at work. */
void metrics_put(struct evbuffer *out, size_t jobs);
