/* A worker takes the next step from the tenant that has had the least time, so each tenant with work gets the
 * same, however many programs it has. A tenant's errands queue by the time that they have had: almost none, a
 * little, or more. Its time is shared equally between those ages, so a short run waits for a slice or two
 * however many long ones there are, and none starves.
 *
 * A few steps have no slices, such as saving a large session. So each worker has an understudy, which serves
 * the other tenants while that worker is held up. */
#include "server/workers.h"

#include "common/support.h"
#include "os/process.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#define HELD_UP_SECONDS 0.01
#define WATCH (5 * MILLISECOND)

static const double age_ends[AGES - 1] = {0.001, 0.02};

struct thread {
    pthread_t id;
    double began;                  /* its step, or INFINITY */
    const struct thread *for_whom; /* of an understudy */
};

static struct {
    struct worker_hooks hooks;
    pthread_mutex_t lock; /* for all below but the last four, and for every share */
    pthread_cond_t has_work, has_backlog;
    TAILQ_HEAD(, share) waiting; /* the shares with a queued errand */
    double clock;                /* the most time that a chosen share has had */
    size_t queued, fresh, idle;  /* errands, those of the first age, and workers that wait for one */
    struct errands finished;
    bool stopping, has_rung, is_collecting;
    struct doorbell doorbell; /* for the loop, when steps are finished */
    struct event *collector;
    struct thread *threads;
    size_t workers, started;
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_work = PTHREAD_COND_INITIALIZER,
    .has_backlog = PTHREAD_COND_INITIALIZER,
    .waiting = TAILQ_HEAD_INITIALIZER(pool.waiting),
    .finished = STAILQ_HEAD_INITIALIZER(pool.finished),
};

/* ---- Whose turn it is. A share or an age without work saves up no time ---- */

void share_init(struct share *share)
{
    for (size_t age = 0; age < AGES; age++)
        STAILQ_INIT(&share->queues[age]);
}

static size_t age_of(const struct errand *errand)
{
    size_t age = 0;
    while (age < AGES - 1 && errand->spent >= age_ends[age])
        age++;
    return age;
}

void workers_submit(struct errand *errand)
{
    struct share *share = errand->share;
    size_t age = age_of(errand);
    pthread_mutex_lock(&pool.lock);
    STAILQ_INSERT_TAIL(&share->queues[age], errand, link);
    if (!share->queued++) {
        share->total = fmax(share->total, pool.clock);
        TAILQ_INSERT_TAIL(&pool.waiting, share, link);
    }
    pool.fresh += age == 0;
    bool is_backlog = ++pool.queued > pool.idle;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_signal(&pool.has_work);
    if (is_backlog)
        pthread_cond_broadcast(&pool.has_backlog);
}

static struct share *choose_share(void)
{
    struct share *best = NULL;
    for (struct share *share = TAILQ_FIRST(&pool.waiting); share; share = TAILQ_NEXT(share, link))
        if (share->out < pool.workers && (!best || share->total < best->total))
            best = share;
    return best;
}

static size_t choose_age(const struct share *share)
{
    size_t best = AGES;
    for (size_t age = 0; age < AGES; age++)
        if (!STAILQ_EMPTY(&share->queues[age]) && (best == AGES || share->given[age] < share->given[best]))
            best = age;
    return best;
}

static struct errand *take_errand(struct share *share)
{
    size_t age = choose_age(share);
    struct errand *errand = STAILQ_FIRST(&share->queues[age]);
    STAILQ_REMOVE_HEAD(&share->queues[age], link);
    for (size_t other = 0; other < AGES; other++)
        share->given[other] = fmax(share->given[other], share->given[age]);
    pool.clock = fmax(pool.clock, share->total);
    if (!--share->queued)
        TAILQ_REMOVE(&pool.waiting, share, link);
    pool.fresh -= age == 0;
    pool.queued--;
    share->out++;
    return errand;
}

/* ---- The threads. Each holds the lock, except while it waits or works ---- */

static void give_back(struct errand *errand, double took)
{
    struct share *share = errand->share;
    share->given[age_of(errand)] += took;
    share->total += took;
    share->out--;
    errand->spent += took;
    bool rings = !pool.has_rung && (!pool.is_collecting || !pool.fresh);
    pool.has_rung |= rings;
    STAILQ_INSERT_TAIL(&pool.finished, errand, link);
    if (!rings)
        return;
    pthread_mutex_unlock(&pool.lock);
    doorbell_ring(&pool.doorbell);
    pthread_mutex_lock(&pool.lock);
}

static void work_for(struct thread *self, struct share *share)
{
    struct errand *errand = take_errand(share);
    double began = self->began = seconds_now();
    pthread_mutex_unlock(&pool.lock);
    pool.hooks.step(errand);
    double took = seconds_now() - began;
    pthread_mutex_lock(&pool.lock);
    self->began = INFINITY;
    give_back(errand, took);
    if (pool.queued && pool.idle) /* one may have waited for this share to have fewer errands out */
        pthread_cond_signal(&pool.has_work);
}

static void wait_for_work(const struct thread *self)
{
    if (!self->for_whom) {
        pool.idle++;
        pthread_cond_wait(&pool.has_work, &pool.lock);
        pool.idle--;
        return;
    }
    if (!pool.queued)
        pthread_cond_wait(&pool.has_backlog, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
    nanosleep(&(struct timespec){.tv_nsec = WATCH}, NULL);
    pthread_mutex_lock(&pool.lock);
}

static void *do_errands(void *context)
{
    struct thread *self = context;
    pthread_mutex_lock(&pool.lock);
    while (!pool.stopping) {
        bool may_work = !self->for_whom || seconds_now() - self->for_whom->began > HELD_UP_SECONDS;
        struct share *share = may_work ? choose_share() : NULL;
        if (share)
            work_for(self, share);
        else
            wait_for_work(self);
    }
    pthread_mutex_unlock(&pool.lock);
    return NULL;
}

/* ---- The loop's side ---- */

/* Waking the loop for each step would take a worker's core in the middle of its next run. So while new
 * errands are waiting, the loop collects the finished ones every millisecond instead. */
static void on_doorbell(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    doorbell_quiet(&pool.doorbell);
    pthread_mutex_lock(&pool.lock);
    struct errand *errand = STAILQ_FIRST(&pool.finished);
    STAILQ_INIT(&pool.finished);
    pool.has_rung = false;
    pool.is_collecting = pool.fresh;
    pthread_mutex_unlock(&pool.lock);
    if (pool.is_collecting)
        event_add(pool.collector, &(struct timeval){.tv_usec = 1000});
    else
        event_remove_timer(pool.collector);
    for (struct errand *next; errand; errand = next) {
        next = STAILQ_NEXT(errand, link);
        pool.hooks.come_back(errand);
    }
}

bool workers_start(struct event_base *base, size_t count, bool has_rivals, struct worker_hooks hooks)
{
    size_t threads = has_rivals ? 2 * count : count;
    int error = doorbell_open(&pool.doorbell) ? 0 : errno;
    pool.hooks = hooks;
    pool.workers = count;
    pool.collector = event_new(base, pool.doorbell.heard, EV_READ | EV_PERSIST, on_doorbell, NULL);
    pool.threads = allocate_zeroed(threads, sizeof *pool.threads);
    event_add(pool.collector, NULL);
    while (!error && pool.started < threads) {
        struct thread *thread = &pool.threads[pool.started];
        *thread =
            (struct thread){.began = INFINITY, .for_whom = pool.started < count ? NULL : thread - count};
        error = pthread_create(&thread->id, NULL, do_errands, thread);
        pool.started += !error;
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
    pthread_cond_broadcast(&pool.has_backlog);
    while (pool.started)
        pthread_join(pool.threads[--pool.started].id, NULL);
    free(pool.threads);
    event_free(pool.collector);
    doorbell_close(&pool.doorbell);
}
