/* A flag that can be raised from any thread or signal handler, and slept on. */
#ifndef ISOLET_OS_LATCH_H
#define ISOLET_OS_LATCH_H

#include <stdatomic.h>
#include <stdint.h>

void latch_raise(atomic_uint *latch);

/* Returns when the latch is raised, the time has passed, or a signal was handled. */
void latch_sleep(atomic_uint *latch, int64_t timeout);

#endif
