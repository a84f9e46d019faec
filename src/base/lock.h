/* The locks on what the library's threads share. Each is for short work, and is one for the whole process.
 *
 * A child of fork() has only the thread that forked, so a lock that another thread held would stay locked for
 * ever. So fork() first takes every lock, in the order of this list, and both processes then release them.
 * A thread that holds one lock may take only a later one. */
#ifndef ISOLET_BASE_LOCK_H
#define ISOLET_BASE_LOCK_H

#include <pthread.h>

enum lock {
    LOCK_PROGRAMS, /* the caches of compiled programs */
    LOCK_POOLS,    /* the idle instances of the Python guest */
    LOCK_ARENAS,   /* the spare arenas */
    LOCK_SIGNALS,  /* the handlers of fault signals */
    LOCK_OS,       /* the descriptors that src/os opens when first needed */
    LOCK_CLOCK,    /* last, so that whoever holds it waits for no other, and time limits are never late */
    LOCK_COUNT,
};

void lock_take(enum lock lock);
void lock_release(enum lock lock);

/* pthread_cond_wait, for a thread that holds `lock`. */
void lock_wait(enum lock lock, pthread_cond_t *condition);

#endif
