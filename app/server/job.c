/* Jobs, and the threads that they run on. On the loop, `proceed` queues a job for one step. A worker takes
 * it, calls work_step and gives it back. Then `come_back` deals with what the step left: a command to start,
 * a wait, or the reply. */
#include "server/job.h"

#include "common/support.h"
#include "os/process.h"
#include "server/config.h"
#include "server/metrics.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Ending a run that has touched less would free nothing worth having. */
#define SHED_LEAST (4 * MIB)

static LIST_HEAD(, job) jobs;
static size_t count;

size_t jobs_count(void)
{
    return count;
}

/* ---- The workers ---- */

/* Jobs queue by the time that they have had: almost none, a little, or more. Each worker shares its time
 * equally between those ages, so a short run waits for a slice or two however many long ones there are, and
 * none starves. */
enum { AGES = 3 };
static const double age_ends[AGES - 1] = {0.001, 0.02};

STAILQ_HEAD(job_queue, job);

static struct {
    pthread_mutex_t lock; /* for the queues and the flags */
    pthread_cond_t has_work;
    struct job_queue queues[AGES], finished;
    bool stopping, has_rung, is_collecting;
    struct doorbell doorbell; /* for the loop, when jobs are finished */
    struct event *collector;
    pthread_t *threads;
    size_t count;
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_work = PTHREAD_COND_INITIALIZER,
    .finished = STAILQ_HEAD_INITIALIZER(pool.finished),
};

static size_t age_of(const struct job *job)
{
    size_t age = 0;
    while (age < AGES - 1 && job->spent >= age_ends[age])
        age++;
    return age;
}

/* The job is the workers' until it comes back. */
static void workers_submit(struct job *job)
{
    struct job_queue *queue = &pool.queues[age_of(job)];
    pthread_mutex_lock(&pool.lock);
    STAILQ_INSERT_TAIL(queue, job, in_queue);
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_signal(&pool.has_work);
}

/* The queue with a job that has been given the least time, or NULL. */
static struct job_queue *choose_queue(const double given[AGES])
{
    size_t best = AGES;
    for (size_t age = 0; age < AGES; age++)
        if (!STAILQ_EMPTY(&pool.queues[age]) && (best == AGES || given[age] < given[best]))
            best = age;
    return best < AGES ? &pool.queues[best] : NULL;
}

/* NULL once the pool stops. */
static struct job *take_job(const double given[AGES])
{
    pthread_mutex_lock(&pool.lock);
    while (!choose_queue(given) && !pool.stopping)
        pthread_cond_wait(&pool.has_work, &pool.lock);
    struct job_queue *queue = choose_queue(given);
    struct job *job = queue ? STAILQ_FIRST(queue) : NULL;
    if (job)
        STAILQ_REMOVE_HEAD(queue, in_queue);
    pthread_mutex_unlock(&pool.lock);
    return job;
}

static void give_back(struct job *job)
{
    pthread_mutex_lock(&pool.lock);
    bool rings = !pool.has_rung && (!pool.is_collecting || STAILQ_EMPTY(&pool.queues[0]));
    pool.has_rung |= rings;
    STAILQ_INSERT_TAIL(&pool.finished, job, in_queue);
    pthread_mutex_unlock(&pool.lock);
    if (rings)
        doorbell_ring(&pool.doorbell);
}

static void *do_jobs(void *context UNUSED)
{
    double given[AGES] = {0};
    for (struct job *job; (job = take_job(given));) {
        size_t age = age_of(job);
        for (size_t other = 0; other < AGES; other++) /* an empty queue saves up no time */
            given[other] = fmax(given[other], given[age]);
        double start = seconds_now();
        work_step(&job->work);
        double took = seconds_now() - start;
        given[age] += took;
        job->spent += took;
        give_back(job);
    }
    return NULL;
}

/* ---- Going on, and being cancelled ---- */

/* Sends the job to the workers, unless they have it, or it waits for its entry or for a client. */
static void proceed(struct job *job)
{
    struct work *work = &job->work;
    bool waits_for_client = !job->exchange && !job->is_cancelled && work->run;
    if (job->is_out || waits_for_client || (work->entry && work->entry->job != job))
        return;
    if (work->run)
        commands_deliver(&job->commands, work->run);
    if (work->run && job->is_cancelled)
        isolet_run_cancel(work->run);
    work->is_shed = job->is_shed;
    event_del(job->timer);
    job->is_out = true;
    workers_submit(job);
}

void job_cancel(struct job *job)
{
    job->is_cancelled = true;
    proceed(job);
}

uint64_t jobs_promised(void)
{
    uint64_t sum = 0;
    for (const struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link))
        sum += job->reserved + job->work.promised;
    return sum;
}

void jobs_cancel_all(void)
{
    for (struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link))
        job_cancel(job);
}

static void on_ready(void *context)
{
    proceed(context);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    proceed(context);
}

static void on_grace_over(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    job_cancel(context);
}

static void on_client_gone(void *context)
{
    struct job *job = context;
    job->exchange = NULL;
    if (job->is_repeatable)
        set_timer(job->grace, config.client_timeout);
    else
        job_cancel(job);
}

/* Cancels the runs that have touched the most memory, until that and what is already ending is enough. */
static void shed(uint64_t excess)
{
    for (;;) {
        struct job *largest = NULL;
        uint64_t ending = 0;
        for (struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link)) {
            if (job->is_cancelled)
                ending += job->touched;
            else if (job->touched > (largest ? largest->touched : SHED_LEAST))
                largest = job;
        }
        if (!largest || ending >= excess)
            return;
        largest->is_shed = true;
        job_cancel(largest);
    }
}

/* What a session's turn takes, it may keep for as long as the session lives, while all new work is refused.
 */
static bool would_crowd_out_others(const struct job *job)
{
    return job->work.entry && job->work.entry->is_session && job->touched > config.memory_max / 2 &&
           memory_is_tight();
}

/* ---- Coming back from a worker ---- */

static bool wants_events(const struct request *request)
{
    return strcasestr(request->head[HEAD_ACCEPT], "text/event-stream") != NULL;
}

/* Takes over the caller's share of `body`. */
static void send_reply(struct exchange *exchange, bool as_event, enum status status, struct reply *body)
{
    if (as_event)
        http_end_stream(exchange, status < STATUS_BAD_REQUEST ? "result" : "error", body);
    else
        http_reply(exchange, status, JSON_HEADERS, body);
}

void job_repeat_reply(struct exchange *exchange, const struct request *request, struct reply *reply)
{
    send_reply(exchange, wants_events(request), STATUS_OK, reply_share(reply));
}

static void send_events(struct job *job)
{
    if (job->exchange && job->streams && (job->work.run || job->work.has_result)) {
        http_stream(job->exchange, job->work.events);
        job->is_streaming = true;
    }
    evbuffer_drain(job->work.events, SIZE_MAX);
}

static void remember(struct store_entry *entry, const struct job *job)
{
    const struct work *work = &job->work;
    if (work->has_result && *work->ids[ID_RUN].text) {
        reply_release(entry->reply);
        entry->reply = reply_share(work->reply);
        entry->reply_cost = reply_cost(work->reply);
        entry->answered = job->digest;
        store_name(entry, ID_RUN, &work->ids[ID_RUN]);
    }
    store_keep(entry);
}

/* A new entry is kept only if its client will learn its id, since nobody else can. */
static void keep_made(struct job *job)
{
    struct store_entry *entry = job->work.made;
    if (!job->exchange || job->work.status >= STATUS_BAD_REQUEST ||
        (!entry->is_session && !entry->state.is_paused)) {
        store_entry_free(entry);
        return;
    }
    store_name(entry, ID_SESSION, &job->work.ids[ID_SESSION]);
    remember(entry, job);
}

static void release_entry(struct job *job)
{
    struct store_entry *entry = job->work.entry;
    if (entry->list != ENTRY_LOOSE && !job->is_shelving && !job->work.made)
        remember(entry, job);
    else if (entry->list != ENTRY_LOOSE && !job->is_shelving)
        store_keep(entry);
    if (job->work.ends_run)
        store_name(entry, ID_RUN, &(struct id){""});
    entry->job = entry->next_job;
    entry->next_job = NULL;
    if (entry->job)
        proceed(entry->job);
    else if (entry->list == ENTRY_LOOSE)
        store_entry_free(entry);
}

static void finish(struct job *job)
{
    struct work *work = &job->work;
    if (work->has_result)
        metrics_count_run(work->outcome, &work->stats);
    if (work->made)
        keep_made(job);
    if (work->entry)
        release_entry(job);
    if (job->exchange)
        send_reply(job->exchange, job->is_streaming, work->status, reply_share(work->reply));
    commands_clear(&job->commands);
    event_free(job->timer);
    event_free(job->grace);
    evbuffer_free(work->body);
    reply_release(work->reply);
    evbuffer_free(work->events);
    LIST_REMOVE(job, link);
    count--;
    free(job);
    jobs_shelve_coldest();
}

static void come_back(struct job *job)
{
    const isolet_event *event = &job->work.event;
    job->is_out = false;
    job->reserved = 0;
    job->touched = job->work.touched;
    send_events(job);
    if (!job->work.run) {
        finish(job);
        return;
    }
    if (!job->is_cancelled && would_crowd_out_others(job))
        job->is_shed = job->is_cancelled = true;
    if (event->type == ISOLET_EVENT_CALL || event->type == ISOLET_EVENT_DROP)
        commands_handle(&job->commands, event);
    if (event->type != ISOLET_EVENT_WAIT || job->is_cancelled ||
        commands_deliver(&job->commands, job->work.run))
        proceed(job);
    else
        set_timer(job->timer, event->timeout);
    if (memory_excess())
        shed(memory_excess());
}

/* Waking the loop for each job would take a worker's core in the middle of its next run. So while new jobs
 * are waiting, the loop collects the finished ones every millisecond instead. */
static void on_doorbell(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    doorbell_quiet(&pool.doorbell);
    pthread_mutex_lock(&pool.lock);
    struct job *job = STAILQ_FIRST(&pool.finished);
    STAILQ_INIT(&pool.finished);
    pool.has_rung = false;
    pool.is_collecting = !STAILQ_EMPTY(&pool.queues[0]);
    pthread_mutex_unlock(&pool.lock);
    if (pool.is_collecting)
        event_add(pool.collector, &(struct timeval){.tv_usec = 1000});
    else
        event_remove_timer(pool.collector);
    for (struct job *next; job; job = next) {
        next = STAILQ_NEXT(job, in_queue);
        come_back(job);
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
        error = pthread_create(&pool.threads[pool.count], NULL, do_jobs, NULL);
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

/* ---- Starting a job ---- */

static struct job *job_new(struct store_entry *entry, work_action *action)
{
    struct job *job = allocate(sizeof *job);
    *job = (struct job){
        .work = {.action = action,
                 .entry = entry,
                 .body = evbuffer_new(),
                 .reply = reply_new(),
                 .events = evbuffer_new()},
        .timer = evtimer_new(config.base, on_timer, job),
        .grace = evtimer_new(config.base, on_grace_over, job),
        .commands = {.base = config.base,
                     .tools = config.settings.tools,
                     .answer_max = config.settings.limits.message,
                     .ready = on_ready,
                     .context = job},
    };
    LIST_INSERT_HEAD(&jobs, job, link);
    count++;
    if (entry)
        *(entry->job ? &entry->next_job : &entry->job) = job;
    return job;
}

void job_attach(struct job *job, struct exchange *exchange, const struct request *request)
{
    if (job->exchange) {
        problem("this request was repeated, and the reply goes to the repeat");
        send_reply(job->exchange, job->is_streaming, STATUS_CONFLICT, status_refusal(STATUS_CONFLICT));
    }
    job->exchange = exchange;
    job->streams = wants_events(request);
    job->is_streaming = false;
    http_watch(exchange, on_client_gone, job);
    event_del(job->grace);
    proceed(job);
}

/* A busy entry refuses a request, unless its job is shelving it or has been cancelled. The caller cannot know
 * of such a job, so the request waits behind it. */
void job_start(const struct job_request *request)
{
    struct store_entry *entry = request->entry;
    if (entry && entry->job && (entry->next_job || !(entry->job->is_shelving || entry->job->is_cancelled))) {
        problem("an earlier request to this %s is still at work", entry->is_session ? "session" : "run");
        http_refuse(request->exchange, STATUS_CONFLICT, JSON_HEADERS "Retry-After: 1\r\n");
        return;
    }
    struct job *job = job_new(entry, request->action);
    job->reserved = request->reserved;
    job->work.streams = wants_events(request->request);
    evbuffer_add_buffer(job->work.body, request->request->body);
    if (entry && request->digest) {
        job->is_repeatable = true;
        job->digest = *request->digest;
        uint64_t wanted = entry->reply_cost ? entry->reply_cost + MIB : 0; /* for new output and calls */
        job->work.promised = wanted < config.memory_max / 4 ? wanted : config.memory_max / 4;
        job->work.ids[ID_RUN] = entry->names[ID_RUN].id;
    }
    job_attach(job, request->exchange, request->request);
}

void jobs_shelve_coldest(void)
{
    struct store_entry *entry = store_take_coldest();
    if (!entry)
        return;
    struct job *job = job_new(entry, action_shelve);
    job->is_shelving = true;
    proceed(job);
}
