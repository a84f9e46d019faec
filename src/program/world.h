/* The real clock, randomness and sleep, as a WASI command sees them. Each is a member of `struct wasi_host`,
 * for an isolate that is part of a `struct execution`. */
#ifndef ISOLET_PROGRAM_WORLD_H
#define ISOLET_PROGRAM_WORLD_H

#include "wasi/wasi.h"

int64_t world_clock(struct isolate *isolate, enum wasi_clock clock);
void world_random(struct isolate *isolate, void *out, size_t size);
void world_sleep(struct isolate *isolate, int64_t until);
void world_exit(struct isolate *isolate, uint32_t code);

#define WORLD(writer)                                                                                        \
    {.write = (writer),                                                                                      \
     .clock = world_clock,                                                                                   \
     .random = world_random,                                                                                 \
     .sleep = world_sleep,                                                                                   \
     .exit = world_exit}

#endif
