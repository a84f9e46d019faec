#include "server/workers.h"

#include "cli/support.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Tasks that have worked for less than this are young. Each worker gives the young and the old half of its
 * time, so a short run waits for about one slice however many long ones there are, and neither kind starves.
 */
#define YOUNG_SECONDS 0.02
#define LEAD_MAX 0.002

STAILQ_HEAD(tasks, task);

static struct {
    pthread_mutex_t lock; /* for the queues and `stopping` */
    pthread_cond_t has_work;
    struct tasks young, old, finished;
    bool stopping;
    struct event *doorbell;
    pthread_t *threads;
    size_t count;
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_work = PTHREAD_COND_INITIALIZER,
    .young = STAILQ_HEAD_INITIALIZER(pool.young),
    .old = STAILQ_HEAD_INITIALIZER(pool.old),
    .finished = STAILQ_HEAD_INITIALIZER(pool.finished),
};

void workers_submit(struct task *task)
{
    struct tasks *queue = task->spent < YOUNG_SECONDS ? &pool.young : &pool.old;
    pthread_mutex_lock(&pool.lock);
    STAILQ_INSERT_TAIL(queue, task, link);
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_signal(&pool.has_work);
}

/* NULL once the pool stops. */
static struct task *take(bool prefers_old)
{
    pthread_mutex_lock(&pool.lock);
    while (STAILQ_EMPTY(&pool.young) && STAILQ_EMPTY(&pool.old) && !pool.stopping)
        pthread_cond_wait(&pool.has_work, &pool.lock);
    bool takes_old = STAILQ_EMPTY(&pool.young) || (prefers_old && !STAILQ_EMPTY(&pool.old));
    struct tasks *queue = takes_old ? &pool.old : &pool.young;
    struct task *task = STAILQ_FIRST(queue);
    if (task)
        STAILQ_REMOVE_HEAD(queue, link);
    pthread_mutex_unlock(&pool.lock);
    return task;
}

static void give_back(struct task *task, int doorbell)
{
    pthread_mutex_lock(&pool.lock);
    bool is_first = STAILQ_EMPTY(&pool.finished);
    STAILQ_INSERT_TAIL(&pool.finished, task, link);
    pthread_mutex_unlock(&pool.lock);
    if (is_first)
        eventfd_write(doorbell, 1);
}

static void *serve_tasks(void *doorbell)
{
    double young_lead = 0;
    for (struct task *task; (task = take(young_lead > 0));) {
        double start = seconds_now();
        task->work(task);
        double took = seconds_now() - start;
        young_lead += task->spent < YOUNG_SECONDS ? took : -took;
        young_lead = fmax(-LEAD_MAX, fmin(young_lead, LEAD_MAX));
        task->spent += took;
        give_back(task, (int)(intptr_t)doorbell);
    }
    return NULL;
}

static void on_doorbell(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    (void)context;
    eventfd_t rings;
    eventfd_read(fd, &rings);
    pthread_mutex_lock(&pool.lock);
    struct task *task = STAILQ_FIRST(&pool.finished);
    STAILQ_INIT(&pool.finished);
    pthread_mutex_unlock(&pool.lock);
    for (struct task *next; task; task = next) {
        next = STAILQ_NEXT(task, link);
        task->back(task);
    }
}

bool workers_start(struct event_base *base, size_t count)
{
    int doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int error = doorbell < 0 ? errno : 0;
    pool.doorbell = event_new(base, doorbell, EV_READ | EV_PERSIST, on_doorbell, NULL);
    pool.threads = allocate_zeroed(count, sizeof *pool.threads);
    event_add(pool.doorbell, NULL);
    while (!error && pool.count < count) {
        error = pthread_create(&pool.threads[pool.count], NULL, serve_tasks, (void *)(intptr_t)doorbell);
        pool.count += !error;
    }
    if (error)
        workers_stop();
    return !error || problem("cannot start the workers: %s", strerror(error));
}

void workers_stop(void)
{
    int doorbell = event_get_fd(pool.doorbell);
    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.has_work);
    while (pool.count)
        pthread_join(pool.threads[--pool.count], NULL);
    free(pool.threads);
    event_free(pool.doorbell);
    close(doorbell);
}
