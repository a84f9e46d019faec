/* The loop's side of a job. `proceed` hands the job to the workers for one step, and `come_back` deals with
 * what the step left: a command to start, a wait, or the reply. */
#include "server/job.h"

#include "common/support.h"
#include "server/config.h"
#include "server/memory.h"
#include "server/metrics.h"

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
    workers_submit(&job->task);
}

void job_cancel(struct job *job)
{
    job->is_cancelled = true;
    proceed(job);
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

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    proceed(context);
}

static void on_grace_over(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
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

static void remember(struct entry *entry, const struct job *job)
{
    const struct work *work = &job->work;
    if (work->has_result && *work->ids[ID_RUN].text) {
        reply_release(entry->reply);
        entry->reply = work->status < STATUS_BAD_REQUEST ? reply_share(work->reply) : NULL;
        entry->answered = job->digest;
        store_name(entry, ID_RUN, &work->ids[ID_RUN]);
    }
    store_keep(entry);
}

/* A new entry is kept only if its client will learn its id, since nobody else can. */
static void keep_made(struct job *job)
{
    struct entry *entry = job->work.made;
    if (!job->exchange || job->work.status >= STATUS_BAD_REQUEST ||
        (!entry->is_session && !entry->state.is_paused)) {
        entry_free(entry);
        return;
    }
    store_name(entry, ID_SESSION, &job->work.ids[ID_SESSION]);
    remember(entry, job);
}

static void release_entry(struct job *job)
{
    struct entry *entry = job->work.entry;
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
        entry_free(entry);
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

static void do_work(struct task *task)
{
    work_step(&((struct job *)task)->work);
}

static void come_back(struct task *task)
{
    struct job *job = (struct job *)task;
    const isolet_event *event = &job->work.event;
    job->is_out = false;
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

/* ---- Starting ---- */

static struct job *job_new(struct entry *entry, work_action *action)
{
    struct job *job = allocate(sizeof *job);
    *job = (struct job){
        .task = {.work = do_work, .back = come_back},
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
    struct entry *entry = request->entry;
    if (entry && entry->job && (entry->next_job || !(entry->job->is_shelving || entry->job->is_cancelled))) {
        problem("an earlier request to this %s is still at work", entry->is_session ? "session" : "run");
        http_refuse(request->exchange, STATUS_CONFLICT, JSON_HEADERS "Retry-After: 1\r\n");
        return;
    }
    struct job *job = job_new(entry, request->action);
    job->work.streams = wants_events(request->request);
    evbuffer_add_buffer(job->work.body, request->request->body);
    if (entry && request->digest) {
        job->is_repeatable = true;
        job->digest = *request->digest;
        job->work.ids[ID_RUN] = entry->names[ID_RUN].id;
    }
    job_attach(job, request->exchange, request->request);
}

void jobs_shelve_coldest(void)
{
    struct entry *entry = store_take_coldest();
    if (!entry)
        return;
    struct job *job = job_new(entry, action_shelve);
    job->is_shelving = true;
    proceed(job);
}
