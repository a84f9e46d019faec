/* Jobs. On the loop, `proceed` queues a job for one step. A worker takes it, calls work_step and gives it
 * back. Then `come_back` deals with what the step left: a command to start, a wait, or the reply. A job that
 * has a ticket goes to the database before its first step, before its first command, and after its last step.
 */
#include "server/job.h"

#include "common/support.h"
#include "server/audit.h"
#include "server/config.h"
#include "server/memory.h"
#include "server/metrics.h"
#include "server/quota.h"

#include <math.h>
#include <stdlib.h>

/* For this long, at most, the service keeps what it can make again: engines, and copies of stored sessions.
 */
#define CACHE_SECONDS 900.0

#define REPLAYED "Idempotent-Replayed: true\r\n"

/* Ending a run that has touched less would free nothing worth having. */
#define SHED_LEAST (4 * MIB)

static LIST_HEAD(, job) jobs;
static size_t count;

size_t jobs_count(void)
{
    return count;
}

/* ---- Going on, and being cancelled ---- */

static ticket_then after_opening;

/* Sends the job to the database or the workers, unless it is out, or waits for its entry or for a client. */
static void proceed(struct job *job)
{
    struct work *work = &job->work;
    bool waits_for_client =
        !job->exchange && !job->is_cancelled && work->run && !ticket_outlasts_client(job->ticket);
    if (job->is_out || waits_for_client || (work->entry && work->entry->job != job))
        return;
    job->is_out = true;
    if (ticket_open(job->ticket, after_opening))
        return;
    if (work->run)
        commands_deliver(&job->commands, work->run);
    if (work->run && job->is_cancelled)
        isolet_run_cancel(work->run);
    work->shedding = job->shedding;
    event_del(job->timer);
    workers_submit(&job->errand);
}

void job_cancel(struct job *job)
{
    job->is_cancelled = true;
    proceed(job);
}

bool jobs_cancel_named(const struct tenant *tenant, const char *name)
{
    bool found = false;
    struct digest_text key = ticket_key_digest(tenant, name);
    for (struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link)) {
        bool is_named =
            (job->request_id && strcmp(job->request_id, name) == 0) || ticket_has_key(job->ticket, &key);
        if (job->work.tenant != tenant || !job->is_running || !is_named)
            continue;
        job_cancel(job);
        found = true;
    }
    return found;
}

uint64_t jobs_promised(void)
{
    uint64_t sum = 0;
    for (const struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link))
        sum += job->reserved + job->work.promised;
    return sum;
}

void jobs_stop(bool spares_repeatable)
{
    for (struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link)) {
        if (job->is_cancelled || (spares_repeatable && ticket_outlasts_client(job->ticket)))
            continue;
        ticket_note_stop(job->ticket);
        job_cancel(job);
    }
}

void jobs_renew(void)
{
    for (struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link)) {
        ticket_renew(job->ticket);
        if (!job->is_out && !job->is_cancelled && ticket_is_void(job->ticket))
            job_cancel(job);
    }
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
    if (ticket_outlasts_client(job->ticket))
        return;
    if (job->is_repeatable)
        set_timer(job->grace, config.client_timeout);
    else
        job_cancel(job);
}

/* Cancels the runs that have touched the most memory, until that and what is already ending is enough. They
 * are those of one tenant, or for NULL of any. */
static void shed(const struct tenant *tenant, uint64_t excess)
{
    while (excess) {
        struct job *largest = NULL;
        uint64_t ending = 0;
        for (struct job *job = LIST_FIRST(&jobs); job; job = LIST_NEXT(job, link)) {
            if (tenant && job->work.tenant != tenant)
                continue;
            if (job->is_cancelled)
                ending += job->touched;
            else if (job->touched > (largest ? largest->touched : SHED_LEAST))
                largest = job;
        }
        if (!largest || ending >= excess)
            return;
        largest->shedding = tenant ? SHED_FOR_MEMORY_QUOTA : SHED_FOR_SERVICE;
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
static void send_reply(struct exchange *exchange, bool as_event, enum status status, const char *headers,
                       struct reply *body)
{
    if (as_event)
        http_end_stream(exchange, headers ?: "", status < STATUS_BAD_REQUEST ? "result" : "error", body);
    else
        http_reply(exchange, status, headers ?: JSON_HEADERS, body);
}

void job_repeat_reply(struct exchange *exchange, const struct request *request, struct reply *reply)
{
    send_reply(exchange, wants_events(request), STATUS_OK, NULL, reply_share(reply));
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
    bool names_run = work->has_result && *work->ids[ID_RUN].text;
    if (names_run)
        store_name(entry, ID_RUN, &work->ids[ID_RUN]);
    if (names_run && !config.state) {
        reply_release(entry->reply);
        entry->reply = reply_share(work->reply);
        entry->reply_cost = reply_cost(work->reply);
        entry->answered = job->digest;
    }
    entry->grown += work->touched_here;
    store_keep(entry);
}

/* A new entry is kept only if its client can learn its id. */
static void drop_unwanted(struct job *job)
{
    struct store_entry *entry = job->work.made;
    if (!entry || ((job->exchange || ticket_outlasts_client(job->ticket) || entry->version) &&
                   job->work.status < STATUS_BAD_REQUEST && (entry->is_session || entry->state.is_paused)))
        return;
    store_entry_free(entry);
    job->work.made = NULL;
    job->work.ids[ID_SESSION] = job->work.ids[ID_RUN] = (struct id){""};
}

static void release_entry(struct job *job)
{
    struct store_entry *entry = job->work.entry;
    if (entry->list != ENTRY_LOOSE && !job->is_shelving && !job->work.made)
        remember(entry, job);
    else if (entry->list != ENTRY_LOOSE)
        (job->is_shelving ? store_count_memory : store_keep)(entry);
    if (job->work.ends_run && job->work.status < STATUS_BAD_REQUEST)
        store_name(entry, ID_RUN, &(struct id){""});
    entry->job = entry->next_job;
    entry->next_job = NULL;
    if (entry->job)
        proceed(entry->job);
    else if (entry->list == ENTRY_LOOSE)
        store_entry_free(entry);
}

static void account_for(const struct job *job)
{
    const struct work *work = &job->work;
    struct totals *counted = &work->tenant->account.counted;
    bool has_ended = work->has_result && work->outcome != ISOLET_OUTCOME_PAUSED;
    counted->runs += has_ended || work->is_isolated;
    counted->calls += has_ended ? work->stats.calls : 0;
    if (work->has_result) {
        metrics_count_run(work->outcome, &work->stats);
        audit_put(work->audit, "outcome", isolet_text(isolet_outcome_name(work->outcome)));
    }
    if (work->made)
        audit_put(work->audit, "new_session", isolet_text(work->ids[ID_SESSION].text));
    if (work->status < STATUS_BAD_REQUEST && (work->made || !work->was_paused) && work->has_result)
        audit_put(work->audit, "new_run", isolet_text(work->ids[ID_RUN].text));
    audit_put_flag(work->audit, "repeat", work->is_repeat || work->is_replayed);
    audit_put_flag(work->audit, "client_gone", !job->exchange);
    audit_put_seconds(work->audit, "cpu", job->errand.spent);
    audit_end(work->audit, work->status, seconds_now() - job->began);
}

static void free_buffer(struct evbuffer *buffer)
{
    if (buffer)
        evbuffer_free(buffer);
}

static void job_free(struct job *job)
{
    struct work *work = &job->work;
    work->tenant->jobs--;
    work->tenant->running -= job->is_running;
    work->tenant->used = seconds_now();
    tenant_hold(work->tenant, &job->held, 0);
    ticket_free(job->ticket);
    event_free(job->timer);
    event_free(job->grace);
    evbuffer_free(work->body);
    evbuffer_free(work->events);
    reply_release(work->reply);
    isolet_buffer_free(&work->keeping.state.piece);
    free_buffer(work->keeping.state.options);
    free_buffer(work->keeping.reply);
    free(work->path);
    free(job->request_id);
    policy_release(work->policy);
    LIST_REMOVE(job, link);
    count--;
    free(job);
}

static void shelve_coldest(struct tenant *tenant);

static void finish(void *context)
{
    struct job *job = context;
    struct work *work = &job->work;
    struct tenant *tenant = work->tenant;
    drop_unwanted(job);
    account_for(job);
    if (work->made) {
        store_name(work->made, ID_SESSION, &work->ids[ID_SESSION]);
        remember(work->made, job);
    }
    if (work->entry)
        release_entry(job);
    bool as_event = job->is_streaming || (job->streams && work->is_repeat);
    if (work->is_replayed)
        work->headers = as_event ? REPLAYED : JSON_HEADERS REPLAYED;
    if (job->exchange)
        send_reply(job->exchange, as_event, work->status, work->headers, reply_share(work->reply));
    job_free(job);
    shelve_coldest(tenant);
}

static void after_opening(void *context)
{
    struct job *job = context;
    job->is_out = false;
    if (job->work.action)
        proceed(job);
    else
        finish(job);
}

static void after_last_step(struct job *job)
{
    commands_clear(&job->commands);
    drop_unwanted(job);
    if (!ticket_close(job->ticket, finish))
        finish(job);
}

static void cancel_if_due(struct job *job)
{
    if (job->is_cancelled)
        return;
    if (would_crowd_out_others(job))
        job->shedding = SHED_FOR_SERVICE;
    else if (quota_check_cpu(job->work.tenant) != STATUS_OK)
        job->shedding = SHED_FOR_CPU_QUOTA;
    job->is_cancelled = job->shedding || ticket_is_void(job->ticket);
}

static void handle_event(void *context)
{
    struct job *job = context;
    struct tenant *tenant = job->work.tenant;
    const isolet_event *event = &job->work.event;
    job->is_out = false;
    cancel_if_due(job);
    if (event->type == ISOLET_EVENT_DROP ||
        (event->type == ISOLET_EVENT_CALL && !ticket_is_void(job->ticket)))
        commands_handle(&job->commands, event);
    if (event->type != ISOLET_EVENT_WAIT || job->is_cancelled ||
        commands_deliver(&job->commands, job->work.run))
        proceed(job);
    else
        set_timer(job->timer, event->timeout);
    shed(NULL, memory_excess());
    shed(tenant, memory_excess_of(tenant));
}

/* The job stays out until it is known to be the loop's again. */
static void come_back(struct errand *errand)
{
    struct job *job = (struct job *)errand;
    struct work *work = &job->work;
    work->tenant->account.counted.micros += (uint64_t)llround((errand->spent - job->billed) * 1e6);
    job->billed = errand->spent;
    job->reserved = 0;
    job->touched = work->touched;
    tenant_hold(work->tenant, &job->held, work->touched_here);
    send_events(job);
    if (!work->run)
        after_last_step(job);
    else if (work->event.type != ISOLET_EVENT_CALL || !ticket_mark(job->ticket, handle_event))
        handle_event(job);
}

static void step(struct errand *errand)
{
    work_step(&((struct job *)errand)->work);
}

bool jobs_start(void)
{
    return workers_start(config.base, config.workers, config.tenants_path != NULL,
                         (struct worker_hooks){step, come_back});
}

/* ---- Starting a job ---- */

static struct job *job_new(struct tenant *tenant, struct store_entry *entry, work_action *action)
{
    const struct settings *settings = &tenant->policy->settings;
    struct job *job = allocate(sizeof *job);
    *job = (struct job){
        .errand.share = &tenant->share,
        .began = seconds_now(),
        .work = {.tenant = tenant,
                 .policy = policy_share(tenant->policy),
                 .action = action,
                 .entry = entry,
                 .body = evbuffer_new(),
                 .reply = reply_new(),
                 .events = evbuffer_new()},
        .timer = evtimer_new(config.base, on_timer, job),
        .grace = evtimer_new(config.base, on_grace_over, job),
        .commands = {.queue = &tenant->commands,
                     .base = config.base,
                     .tools = settings->tools,
                     .answer_max = settings->limits.message,
                     .ready = on_ready,
                     .context = job},
    };
    LIST_INSERT_HEAD(&jobs, job, link);
    count++;
    tenant->jobs++;
    if (entry)
        *(entry->job ? &entry->next_job : &entry->job) = job;
    return job;
}

void job_attach(struct job *job, struct exchange *exchange, const struct request *request)
{
    if (job->exchange) {
        problem("this request was repeated, and the reply goes to the repeat");
        send_reply(job->exchange, job->is_streaming, STATUS_CONFLICT, NULL, status_refusal(STATUS_CONFLICT));
    }
    job->exchange = exchange;
    job->streams = wants_events(request) && !job->work.path;
    job->is_streaming = false;
    http_watch(exchange, on_client_gone, job);
    event_del(job->grace);
    proceed(job);
}

struct evbuffer *job_request_audit(const struct job_request *request)
{
    struct evbuffer *line = audit_begin(request->request, request->route);
    audit_put(line, request->order.kind == ID_RUN ? "run" : "session", isolet_text(request->order.id.text));
    return line;
}

/* A busy entry refuses a request, unless its job is shelving it or has been cancelled. The caller cannot know
 * of such a job, so the request waits behind it. */
void job_start(const struct job_request *request)
{
    struct store_entry *entry = request->entry;
    if (entry && entry->job && (entry->next_job || !(entry->job->is_shelving || entry->job->is_cancelled))) {
        problem("an earlier request to this %s is still at work", entry->is_session ? "session" : "run");
        http_refuse(request->exchange, STATUS_BUSY, JSON_HEADERS);
        return;
    }
    const struct ticket_order *order = &request->order;
    struct tenant *tenant = request->request->caller.tenant;
    if (config.state && !entry && *order->id.text && request->action)
        entry = store_add_blank(tenant, order->kind, &order->id);
    struct job *job = job_new(tenant, entry, request->action);
    job->ticket = ticket_new(order, &job->work, job);
    job->is_running = request->action && order->purpose != TO_END_RUN && order->refusal == STATUS_OK;
    tenant->running += job->is_running;
    request->request->caller.has_job = true;
    job->work.audit = job_request_audit(request);
    const char *request_id = request->request->head[HEAD_REQUEST_ID];
    job->request_id = *request_id ? must(strdup(request_id)) : NULL;
    job->work.path = request->path ? must(strdup(request->path)) : NULL;
    job->work.ids[ID_RUN] = order->purpose == TO_ANSWER ? order->id : (struct id){""};
    job->reserved = request->reserved;
    job->work.streams = wants_events(request->request) && !request->path;
    job->work.is_minimal = strcasestr(request->request->head[HEAD_PREFER], "return=minimal") != NULL;
    evbuffer_add_buffer(job->work.body, request->request->body);
    if (entry && request->digest) {
        job->is_repeatable = true;
        job->digest = *request->digest;
        uint64_t wanted = entry->reply_cost ? entry->reply_cost + MIB : 0; /* for new output and calls */
        job->work.promised = wanted < config.memory_max / 4 ? wanted : config.memory_max / 4;
    }
    job_attach(job, request->exchange, request->request);
}

/* ---- Making room ---- */

/* What the database has need not be shelved. */
static void shelve_coldest(struct tenant *tenant)
{
    struct store_entry *entry = store_take_coldest(tenant);
    for (; entry && config.state; entry = store_take_coldest(tenant))
        store_remove(entry);
    if (!entry)
        return;
    struct job *job = job_new(tenant, entry, action_shelve);
    job->is_shelving = true;
    proceed(job);
}

/* An engine's idle isolates and caches count as its tenant's memory, and only closing it frees them all. */
void jobs_tidy(struct tenant *tenant)
{
    double briefly = fmin(config.idle, CACHE_SECONDS);
    store_expire(tenant, config.state ? briefly : config.idle);
    shelve_coldest(tenant);
    shed(tenant, memory_excess_of(tenant));
    if (config.tenants_path && !tenant->jobs && !tenant->entries.warm_count &&
        (seconds_now() > tenant->used + briefly || memory_is_tight_for(tenant) || memory_is_tight()))
        tenant_close_engines(tenant);
}
