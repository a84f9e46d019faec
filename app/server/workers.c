/* The threads that guests execute on.
 *
 * Tasks queue by the time that they have had: almost none, a little, or more. Each worker shares its time
 * equally between those ages, so a short run waits for a slice or two however many long ones there are, and
 * none starves. */
#include "server/workers.h"

#include "common/support.h"
#include "os/process.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { AGES = 3 };
static const double age_ends[AGES - 1] = {0.001, 0.02};

STAILQ_HEAD(tasks, task);

static struct {
    pthread_mutex_t lock; /* for the queues and the flags */
    pthread_cond_t has_work;
    struct tasks queues[AGES], finished;
    bool stopping, has_rung, is_collecting;
    struct doorbell doorbell; /* for the loop, when tasks are finished */
    struct event *collector;
    pthread_t *threads;
    size_t count;
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_work = PTHREAD_COND_INITIALIZER,
    .finished = STAILQ_HEAD_INITIALIZER(pool.finished),
};

static size_t age_of(const struct task *task)
{
    size_t age = 0;
    while (age < AGES - 1 && task->spent >= age_ends[age])
        age++;
    return age;
}

void workers_submit(struct task *task)
{
    struct tasks *queue = &pool.queues[age_of(task)];
    pthread_mutex_lock(&pool.lock);
    STAILQ_INSERT_TAIL(queue, task, link);
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_signal(&pool.has_work);
}

/* The queue with a task that has been given the least time, or NULL. */
static struct tasks *choose(const double given[AGES])
{
    size_t best = AGES;
    for (size_t age = 0; age < AGES; age++)
        if (!STAILQ_EMPTY(&pool.queues[age]) && (best == AGES || given[age] < given[best]))
            best = age;
    return best < AGES ? &pool.queues[best] : NULL;
}

/* NULL once the pool stops. */
static struct task *take(const double given[AGES])
{
    pthread_mutex_lock(&pool.lock);
    while (!choose(given) && !pool.stopping)
        pthread_cond_wait(&pool.has_work, &pool.lock);
    struct tasks *queue = choose(given);
    struct task *task = queue ? STAILQ_FIRST(queue) : NULL;
    if (task)
        STAILQ_REMOVE_HEAD(queue, link);
    pthread_mutex_unlock(&pool.lock);
    return task;
}

static void give_back(struct task *task)
{
    pthread_mutex_lock(&pool.lock);
    bool rings = !pool.has_rung && (!pool.is_collecting || STAILQ_EMPTY(&pool.queues[0]));
    pool.has_rung |= rings;
    STAILQ_INSERT_TAIL(&pool.finished, task, link);
    pthread_mutex_unlock(&pool.lock);
    if (rings)
        doorbell_ring(&pool.doorbell);
}

static void *serve_tasks(void *unused)
{
    (void)unused;
    double given[AGES] = {0};
    for (struct task *task; (task = take(given));) {
        size_t age = age_of(task);
        for (size_t other = 0; other < AGES; other++) /* an empty queue saves up no time */
            given[other] = fmax(given[other], given[age]);
        double start = seconds_now();
        task->work(task);
        double took = seconds_now() - start;
        given[age] += took;
        task->spent += took;
        give_back(task);
    }
    return NULL;
}

/* Waking the loop for each task would take a worker's core in the middle of its next run. So while new tasks
 * are waiting, the loop collects the finished ones every millisecond instead. */
static void on_doorbell(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    (void)context;
    doorbell_quiet(&pool.doorbell);
    pthread_mutex_lock(&pool.lock);
    struct task *task = STAILQ_FIRST(&pool.finished);
    STAILQ_INIT(&pool.finished);
    pool.has_rung = false;
    pool.is_collecting = !STAILQ_EMPTY(&pool.queues[0]);
    pthread_mutex_unlock(&pool.lock);
    if (pool.is_collecting)
        event_add(pool.collector, &(struct timeval){.tv_usec = 1000});
    else
        event_remove_timer(pool.collector);
    for (struct task *next; task; task = next) {
        next = STAILQ_NEXT(task, link);
        task->back(task);
    }
}

bool workers_start(struct event_base *base, size_t count)
{
    int error = doorbell_open(&pool.doorbell) ? 0 : errno;
    pool.collector = event_new(base, pool.doorbell.heard, EV_READ | EV_PERSIST, on_doorbell, NULL);
    pool.threads = allocate_zeroed(count, sizeof *pool.threads);
    event_add(pool.collector, NULL);
    for (size_t age = 0; age < AGES; age++)
        STAILQ_INIT(&pool.queues[age]);
    while (!error && pool.count < count) {
        error = pthread_create(&pool.threads[pool.count], NULL, serve_tasks, NULL);
        pool.count += !error;
    }
    if (error)
        workers_stop();
    return !error || problem("cannot start the workers: %s", strerror(error));
}

void workers_stop(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.has_work);
    while (pool.count)
        pthread_join(pool.threads[--pool.count], NULL);
    free(pool.threads);
    event_free(pool.collector);
    doorbell_close(&pool.doorbell);
}
