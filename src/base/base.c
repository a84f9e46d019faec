/* Errors, option structs and locks. */
#include "base/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* ---- Errors ---- */

/* Keeps each thread's latest error message, as one line of whole characters. */

enum { MESSAGE_MAX = 2048 };
static _Thread_local char message[MESSAGE_MAX];

/* Only some C libraries know %m, so it is filled in here. */
void error_set(const char *format, ...)
{
    char text[MESSAGE_MAX];
    char plain[MESSAGE_MAX];
    const char *mark = strstr(format, "%m");
    if (mark)
        (void)snprintf(plain, sizeof plain, "%.*s%s%s", (int)(mark - format), format, strerror(errno),
                       mark + 2);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, mark ? plain : format, arguments);
    va_end(arguments);
    size_t size = utf8_whole_prefix((isolet_bytes){text, strlen(text)});
    for (size_t i = 0; i < size; i++)
        message[i] = (char)((unsigned char)text[i] < ' ' || text[i] == 0x7f ? ' ' : text[i]);
    message[size] = '\0';
}

const char *error_last(void)
{
    return message;
}

/* ---- Option structs ---- */

/* An option struct starts with its size and only grows at its end, so an older one is a prefix of ours. */

isolet_status options_read(void *ours, const void *theirs, const char *what)
{
    if (!theirs)
        return ISOLET_OK;
    size_t known = *(const size_t *)ours;
    size_t given = *(const size_t *)theirs;
    if (given <= sizeof(size_t))
        return fail(ISOLET_E_ARGUMENT, "%s has no size: start from its _INIT macro", what);
    if (given > known)
        return fail(ISOLET_E_ARGUMENT, "%s is from a later release than this library, " ISOLET_VERSION, what);
    memcpy((size_t *)ours + 1, (const size_t *)theirs + 1, given - sizeof(size_t));
    return ISOLET_OK;
}

/* ---- Locks, which are held across fork() ---- */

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
