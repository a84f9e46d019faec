/* The mutexes behind lock.h, and the handlers that hold them across fork(). */
#include "base/lock.h"

/* A cache line each, or cores that take different locks would still slow one another. */
static struct {
    _Alignas(64) pthread_mutex_t mutex;
} locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = {PTHREAD_MUTEX_INITIALIZER}};

static void take_all(void)
{
    for (enum lock lock = 0; lock < LOCK_COUNT; lock++)
        pthread_mutex_lock(&locks[lock].mutex);
}

static void release_all(void)
{
    for (enum lock lock = 0; lock < LOCK_COUNT; lock++)
        lock_release(lock);
}

static void watch_forks(void)
{
    pthread_atfork(take_all, release_all, release_all);
}

/* fork() runs the newest handlers first. Ours must be newer than malloc's, since a lock's holder may
 * allocate, so they are added at first use and not when the library is loaded. */
void lock_take(enum lock lock)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&locks[lock].mutex);
}

void lock_release(enum lock lock)
{
    pthread_mutex_unlock(&locks[lock].mutex);
}

void lock_wait(enum lock lock, pthread_cond_t *condition)
{
    pthread_cond_wait(condition, &locks[lock].mutex);
}
