/* Limits as the caller gives them, and as saved state holds them. */
#ifndef ISOLET_RUN_LIMITS_H
#define ISOLET_RUN_LIMITS_H

#include "base/buffer.h"

/* Fills `limits` from the caller's struct, or with the defaults for NULL, and checks each. */
isolet_status limits_read(isolet_limits *limits, const isolet_limits *given);

void limits_save(const isolet_limits *limits, struct buffer *out);

/* The inverse, for bytes that may be forged: each limit is valid, and no higher than the ceiling's. */
isolet_limits limits_load(struct reader *reader, const isolet_limits *ceiling);

/* Raises each limit of `ceiling` to that of `limits`. */
void limits_raise(isolet_limits *ceiling, const isolet_limits *limits);

#endif
