/* The table of routes, and their handlers. A handler runs on the loop: it answers at once, refuses, or starts
 * a job for the route's action. */
#include "server/routes.h"

#include "common/support.h"
#include "server/access.h"
#include "server/audit.h"
#include "server/config.h"
#include "server/files.h"
#include "server/imports.h"
#include "server/job.h"
#include "server/memory.h"
#include "server/metrics.h"
#include "server/pages.h"
#include "server/prompt.h"
#include "server/quota.h"

#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A larger body counts against its tenant's memory while it arrives. */
enum { SMALL_BODY = 16 << 10 };

enum { LOOKUPS_MAX = 64 };

#define FILE_ROUTE "/v1/sessions/{session}/files/{path}"

/* ---- Handlers ---- */

typedef void handler(struct job_request *asked);

static struct tenant *tenant_of(const struct job_request *asked)
{
    return asked->request->caller.tenant;
}

/* With the latest problem(). A repeat of what has run costs next to nothing, and a 404, a 409 or a 429 would
 * tell its client that nothing had. So the database is asked first. */
static void turn_away(const struct job_request *asked, enum status status)
{
    const struct tenant *tenant = tenant_of(asked);
    struct job_request repeat = *asked;
    repeat.order.refusal = status;
    bool may_mislead = status == STATUS_NOT_FOUND || status == STATUS_CONFLICT ||
                       (status_texts[status].number == 429 && status != STATUS_QUOTA_REQUESTS);
    if (may_mislead && ticket_may_be_repeat(&asked->order) && tenant->jobs - tenant->running < LOOKUPS_MAX)
        job_start(&repeat);
    else if (asked->order.latest)
        job_repeat_reply(asked->exchange, asked->request, asked->order.latest);
    else
        http_refuse(asked->exchange, status, JSON_HEADERS);
}

static void refuse(const struct job_request *asked, enum status status, const char *message)
{
    problem("%s", message);
    turn_away(asked, status);
}

/* Hands the request on, unless the status refuses it. */
static void unless(enum status status, struct job_request *asked, handler *handle)
{
    if (status == STATUS_OK)
        handle(asked);
    else
        turn_away(asked, status);
}

static void send_text(const struct job_request *asked, enum status status, const char *headers,
                      const char *text)
{
    struct reply *body = reply_new();
    put_text(reply_text(body), text);
    http_reply(asked->exchange, status, headers, body);
}

static void show_page(struct job_request *asked)
{
    page_send(asked->exchange, asked->route);
}

static void show_offer(struct job_request *asked)
{
    struct reply *body = reply_new();
    page_put_offer(reply_text(body), tenant_of(asked)->policy);
    http_reply(asked->exchange, STATUS_OK, JSON_HEADERS, body);
}

static void show_health(struct job_request *asked)
{
    send_text(asked, STATUS_OK, JSON_HEADERS, "{\"ok\":true}\n");
}

static void show_metrics(struct job_request *asked)
{
    struct reply *body = reply_new();
    metrics_put(reply_text(body), jobs_count());
    http_reply(asked->exchange, STATUS_OK, "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n",
               body);
}

/* The operator sees every tenant. */
static void show_usage(struct job_request *asked)
{
    struct reply *body = reply_new();
    const char *separator = "";
    put_text(reply_text(body), "{\"tenants\":[");
    FOR_EACH_TENANT(tenant)
    {
        if (tenant_of(asked) && tenant != tenant_of(asked))
            continue;
        put_text(reply_text(body), separator);
        quota_put_usage(reply_text(body), tenant);
        separator = ",";
    }
    put_text(reply_text(body), "]}\n");
    http_reply(asked->exchange, STATUS_OK, JSON_HEADERS, body);
}

static void show_session(struct job_request *asked)
{
    struct reply *body = reply_new();
    session_put_outline(reply_text(body), tenant_of(asked)->policy, store_outline(asked->entry));
    put_text(reply_text(body), "\n");
    http_reply(asked->exchange, STATUS_OK, JSON_HEADERS, body);
}

static void list_sessions(struct job_request *asked)
{
    struct reply *body = reply_new();
    const struct tenant *tenant = tenant_of(asked);
    const char *separator = "";
    put_text(reply_text(body), "{\"sessions\":[");
    for (struct store_entry *entry = TAILQ_FIRST(&tenant->entries.live); entry;
         entry = TAILQ_NEXT(entry, by_use)) {
        if (!entry->is_session)
            continue;
        put_text(reply_text(body), separator);
        session_put_outline(reply_text(body), tenant->policy, store_outline(entry));
        separator = ",";
    }
    put_text(reply_text(body), "]}\n");
    http_reply(asked->exchange, STATUS_OK, JSON_HEADERS, body);
}

static void show_run(struct job_request *asked)
{
    asked->order.latest = asked->entry->reply;
    if (!asked->entry->reply)
        asked->entry->answered = (struct sha256){0};
    refuse(
        asked, STATUS_CONFLICT,
        "the run's latest result was large, and was given up when memory was short; if the run is waiting, "
        "send it an empty list of answers to get its pending calls and files again");
}

static enum status short_of_memory(bool is_so)
{
    return is_so && !problem("the service is short of memory") ? STATUS_OVERLOADED : STATUS_OK;
}

/* Deleting is how a tenant gets below its quotas, so that is bounded only against a database that hangs. */
static void start_anyway(struct job_request *asked)
{
    const struct tenant *tenant = tenant_of(asked);
    if (tenant->jobs - tenant->running >= config.connections_max)
        refuse(asked, STATUS_OVERLOADED, "the service has as many requests at work as it takes");
    else
        job_start(asked);
}

/* Work on an existing run or session is admitted even when memory is tight, since finishing frees memory. */
static void continue_work(struct job_request *asked)
{
    unless(quota_check_running(tenant_of(asked)), asked, start_anyway);
}

static void continue_computing(struct job_request *asked)
{
    unless(quota_check_cpu(tenant_of(asked)), asked, continue_work);
}

static void add_work(struct job_request *asked)
{
    const struct tenant *tenant = tenant_of(asked);
    enum status status = quota_check_memory(tenant) ?: quota_check_stored(tenant);
    unless(status ?: short_of_memory(memory_is_tight()), asked, continue_computing);
}

static void add_import(struct job_request *asked)
{
    asked->reserved = import_memory_to_come(asked->request);
    unless(import_check_memory(asked->request), asked, add_work);
}

/* Exports and reads are how state gets out, so none is too large. Past the bound, they go one at a time. */
static void export_entry(struct job_request *asked)
{
    const struct tenant *tenant = tenant_of(asked);
    enum status status = tenant->sending > MIB ? quota_check_memory(tenant) : STATUS_OK;
    unless(status ?: short_of_memory(memory_excess() && http_holds_large_reply()), asked, continue_work);
}

static void if_waiting(struct job_request *asked, handler *handle)
{
    if (asked->entry->is_waiting)
        handle(asked);
    else
        refuse(asked, STATUS_CONFLICT, "the run has ended");
}

static void export_run(struct job_request *asked)
{
    if_waiting(asked, export_entry);
}

/* One with a key goes on without its client, so a repeat that took it over would miss some of its output. */
static bool can_take_over(const struct job *job, const struct sha256 *digest)
{
    return job && job->is_repeatable && !ticket_outlasts_client(job->ticket) &&
           digest_equals(&job->digest, digest);
}

/* A run's next result holds the files of its last one again, so its job is promised that much memory. That is
 * new memory if the last result has been given up. Refusing now loses nothing, since no answer is taken yet.
 */
static bool lacks_room_for_reply(const struct store_entry *entry)
{
    return !entry->reply && memory_used() + jobs_promised() + entry->reply_cost > config.memory_max;
}

static void take_answers(struct job_request *asked)
{
    struct store_entry *entry = asked->entry;
    struct sha256 digest = sha256_of(bytes_of(asked->request->body));
    struct job *latest = entry->next_job ? entry->next_job : entry->job;
    asked->digest = &digest;
    if (can_take_over(latest, &digest))
        job_attach(latest, asked->exchange, asked->request);
    else if (digest_equals(&entry->answered, &digest))
        show_run(asked);
    else if (memory_excess() || lacks_room_for_reply(entry))
        refuse(asked, STATUS_OVERLOADED, "the service is short of memory");
    else
        if_waiting(asked, continue_computing);
    asked->digest = NULL;
}

static void cancel_jobs(struct store_entry *entry)
{
    if (entry->job)
        job_cancel(entry->job);
    if (entry->next_job)
        job_cancel(entry->next_job);
}

static void delete_entry(struct job_request *asked)
{
    cancel_jobs(asked->entry);
    store_remove(asked->entry);
    send_text(asked, STATUS_NO_CONTENT, "", "");
}

/* A session outlives its run. */
static void delete_run(struct job_request *asked)
{
    struct store_entry *entry = asked->entry;
    if (!entry->is_session) {
        delete_entry(asked);
    } else if (entry->is_waiting) {
        cancel_jobs(entry);
        start_anyway(asked);
    } else {
        store_name(entry, ID_RUN, &(struct id){""});
        send_text(asked, STATUS_NO_CONTENT, "", "");
    }
}

/* Free it. */
static char *take_name(struct job_request *asked)
{
    size_t size;
    char *name = must(evhttp_uridecode(asked->path, false, &size));
    name[strlen(name) == size ? size : 0] = '\0'; /* no request has a NUL in its name, or an empty one */
    asked->order.named_key = name;
    return name;
}

static void recall_request(struct job_request *asked)
{
    char *name = take_name(asked);
    start_anyway(asked);
    free(name);
}

/* A request at work on another replica is known only by its key. */
static void cancel_request(struct job_request *asked)
{
    char *name = take_name(asked);
    if (jobs_cancel_named(tenant_of(asked), name))
        send_text(asked, STATUS_NO_CONTENT, "", "");
    else if (config.state)
        start_anyway(asked);
    else
        refuse(asked, STATUS_NOT_FOUND, NO_SUCH_REQUEST);
    free(name);
}

/* ---- The handlers that differ with --state, where the job finds out what there is ---- */

static void ask_database(struct job_request *asked)
{
    asked->entry = NULL;
    start_anyway(asked);
}

static void answer_stored(struct job_request *asked)
{
    unless(short_of_memory(memory_excess()), asked, continue_computing);
}

static void delete_stored(struct job_request *asked)
{
    if (asked->entry) {
        cancel_jobs(asked->entry);
        store_remove(asked->entry);
    }
    ask_database(asked);
}

static void end_stored_run(struct job_request *asked)
{
    if (asked->entry && asked->entry->is_waiting)
        cancel_jobs(asked->entry);
    start_anyway(asked);
}

/* ---- Routes ---- */

/* The rows of one path are together, and a fixed path comes before a pattern that it would match. */
static const struct route {
    const char *method, *path;
    handler *handle;
    handler *handle_stored; /* in its place with --state, unless it is NULL */
    work_action *action;
    enum purpose purpose;
    enum audience audience;
} routes[] = {
    {"POST", "/v1/run", add_work, NULL, action_run, TO_MAKE, FOR_TENANTS},
    {"POST", "/v1/runs/import", add_import, NULL, action_bounded_import_run, TO_MAKE, FOR_TENANTS},
    {"GET", "/v1/runs/{run}", show_run, ask_database, NULL, TO_SHOW_RUN, FOR_TENANTS},
    {"DELETE", "/v1/runs/{run}", delete_run, end_stored_run, action_roll_back, TO_END_RUN, FOR_TENANTS},
    {"POST", "/v1/runs/{run}/answers", take_answers, answer_stored, action_answer, TO_ANSWER, FOR_TENANTS},
    {"GET", "/v1/runs/{run}/export", export_run, export_entry, action_export, TO_READ, FOR_TENANTS},
    {"GET", "/v1/sessions", list_sessions, ask_database, NULL, TO_LIST, FOR_TENANTS},
    {"POST", "/v1/sessions", add_work, NULL, action_create, TO_MAKE, FOR_TENANTS},
    {"POST", "/v1/sessions/import", add_import, NULL, action_bounded_import_session, TO_MAKE, FOR_TENANTS},
    {"GET", "/v1/sessions/{session}", show_session, ask_database, NULL, TO_SHOW_SESSION, FOR_TENANTS},
    {"DELETE", "/v1/sessions/{session}", delete_entry, delete_stored, NULL, TO_DELETE, FOR_TENANTS},
    {"POST", "/v1/sessions/{session}/run", add_work, NULL, action_turn, TO_TAKE_TURN, FOR_TENANTS},
    {"GET", "/v1/sessions/{session}/files", continue_work, NULL, action_list_files, TO_READ, FOR_TENANTS},
    {"GET", FILE_ROUTE, export_entry, NULL, action_download, TO_READ, FOR_TENANTS},
    {"PUT", FILE_ROUTE, add_work, NULL, action_upload, TO_TAKE_TURN, FOR_TENANTS},
    {"DELETE", FILE_ROUTE, add_work, NULL, action_delete_file, TO_TAKE_TURN, FOR_TENANTS},
    {"POST", "/v1/sessions/{session}/read", export_entry, NULL, action_read_file, TO_READ, FOR_TENANTS},
    {"POST", "/v1/sessions/{session}/fork", add_work, NULL, action_fork, TO_FORK, FOR_TENANTS},
    {"GET", "/v1/sessions/{session}/export", export_entry, NULL, action_export, TO_READ, FOR_TENANTS},
    {"POST", "/v1/isolated-run", add_work, NULL, action_isolated_run, TO_MAKE, FOR_TENANTS},
    {"POST", "/v1/prompt", add_work, NULL, action_prompt, TO_MAKE, FOR_TENANTS},
    {"GET", "/v1/requests/{request}", recall_request, NULL, NULL, TO_RECALL, FOR_TENANTS},
    {"DELETE", "/v1/requests/{request}", cancel_request, NULL, NULL, TO_CANCEL, FOR_TENANTS},
    {"GET", "/v1/service", show_offer, NULL, NULL, TO_NOTHING, FOR_TENANTS},
    {"GET", "/v1/usage", show_usage, NULL, NULL, TO_NOTHING, FOR_BOTH},
    {"GET", "/metrics", show_metrics, NULL, NULL, TO_NOTHING, FOR_OPERATOR},
    {"GET", "/healthz", show_health, NULL, NULL, TO_NOTHING, FOR_ALL},
    {"GET", "/openapi.json", show_page, NULL, NULL, TO_NOTHING, FOR_ALL},
    {"GET", "/", show_page, NULL, NULL, TO_NOTHING, FOR_ALL},
    {"GET", "/playground.js", show_page, NULL, NULL, TO_NOTHING, FOR_ALL},
    {"GET", "/playground.css", show_page, NULL, NULL, TO_NOTHING, FOR_ALL},
    {0},
};

static bool is_import(const struct route *route)
{
    return route && route->handle == add_import;
}

/* A pattern may have an id, and after that a file's path to its end; or a request's name. They go into
 * `asked`. */
static bool matches(const char *pattern, const char *path, struct job_request *asked)
{
    size_t fixed = strcspn(pattern, "{");
    if (!pattern[fixed])
        return strcmp(pattern, path) == 0;
    if (strncmp(pattern, path, fixed) != 0)
        return false;
    isolet_bytes id = {path + fixed, strcspn(path + fixed, "/")};
    const char *rest = id.data + id.size;
    const char *wanted = strchr(pattern, '}') + 1;
    size_t between = strcspn(wanted, "{");
    if (wanted[between] ? strncmp(wanted, rest, between) != 0 : strcmp(wanted, rest) != 0)
        return false;
    if (strcmp(pattern + fixed, "{request}") == 0) {
        asked->path = id.data;
        return true;
    }
    asked->names_entry = true;
    asked->order.kind = pattern[fixed + 1] == 'r' ? ID_RUN : ID_SESSION;
    asked->order.id = id_from(id);
    asked->path = wanted[between] ? rest + between : NULL;
    return true;
}

/* The first row of the request's path, or NULL. */
static const struct route *find_path(const struct request *request, struct job_request *asked)
{
    for (const struct route *route = routes; route->path; route++)
        if (matches(route->path, request->head[HEAD_TARGET], asked)) {
            asked->route = route->path;
            return route;
        }
    return NULL;
}

/* The row of the request's method, or else NULL after a refusal. */
static const struct route *find_method(const struct job_request *asked, const struct route *first)
{
    const char *method = request_method(asked->request);
    char allowed[32] = "";
    for (const struct route *route = first; route->path && strcmp(route->path, first->path) == 0; route++) {
        if (strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0)
            return route;
        size_t used = strlen(allowed);
        (void)snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "", route->method);
    }
    char headers[96];
    (void)snprintf(headers, sizeof headers, JSON_HEADERS "Allow: %s\r\n", allowed);
    problem("%s takes %s, not %s", first->path, allowed, method);
    http_refuse(asked->exchange, STATUS_WRONG_METHOD, headers);
    return NULL;
}

/* ---- A request's way ---- */

static uint64_t routes_body_max(const struct request *request)
{
    if (!is_import(find_path(request, &(struct job_request){0})))
        return config.body_max;
    const struct tenant *tenant = access_identify(request).tenant;
    return import_body_max(tenant ? &tenant->policy->settings.limits : &config.settings.limits);
}

static enum status admit_head(struct request *request, const struct route *route)
{
    request->caller = access_identify(request);
    if (config.audit_path && !*request->head[HEAD_REQUEST_ID])
        memcpy(request->head[HEAD_REQUEST_ID], id_new().text, sizeof(struct id));
    bool is_for_both = !route || (route->audience == FOR_ALL && request->has_body);
    return access_check(request, is_for_both ? FOR_BOTH : route->audience);
}

static enum status routes_admit(struct request *request)
{
    const struct route *route = find_path(request, &(struct job_request){0});
    enum status status = request->caller.is_known ? STATUS_OK : admit_head(request, route);
    struct tenant *tenant = request->caller.tenant;
    size_t arrived = evbuffer_get_length(request->body);
    if (status == STATUS_OK && tenant && arrived > SMALL_BODY) {
        tenant_hold(tenant, &request->caller.held, arrived);
        status = quota_check_memory(tenant);
    }
    return status
               ?: is_import(route) ? import_check_memory(request)
                                   : short_of_memory(arrived && memory_excess());
}

/* With --state, only the database knows whether there is such an id. */
static enum status find_entry(struct job_request *asked)
{
    const struct ticket_order *order = &asked->order;
    if (!asked->names_entry)
        return STATUS_OK;
    asked->entry = store_find(tenant_of(asked), order->kind, &order->id);
    return asked->entry || (config.state && *order->id.text) ? STATUS_OK : id_is_unknown(order->kind);
}

static void routes_handle(struct exchange *exchange, struct request *request)
{
    struct job_request asked = {.exchange = exchange, .request = request, .order.request = request};
    const struct route *route = find_path(request, &asked);
    if (!route)
        refuse(&asked, STATUS_NOT_FOUND, "there is no such path; /openapi.json lists them");
    else
        route = find_method(&asked, route);
    if (!route)
        return;
    asked.action = route->action;
    asked.order.purpose = route->purpose;
    enum status status = route->audience == FOR_TENANTS ? quota_take_request(tenant_of(&asked)) : STATUS_OK;
    unless(status ?: ticket_check_key(&asked.order) ?: find_entry(&asked), &asked,
           config.state && route->handle_stored ? route->handle_stored : route->handle);
}

/* A line of --log holds nothing that a caller or a guest wrote, and no id. */
static void routes_answered(struct request *request, enum status status, const struct reply *body,
                            double seconds)
{
    struct caller *caller = &request->caller;
    metrics_count_reply(status, seconds);
    if (caller->tenant) {
        caller->tenant->account.refusals += status >= STATUS_QUOTA_RUNNING && status <= STATUS_QUOTA_CPU;
        caller->tenant->sending += caller->sending = reply_memory(body);
        tenant_hold(caller->tenant, &caller->held, caller->sending);
    }
    if (!config.logs && (!config.audit_path || caller->has_job))
        return;
    struct job_request asked = {.request = request};
    const struct route *route = find_path(request, &asked);
    if (!caller->has_job && !(route && route->audience == FOR_ALL))
        audit_end(job_request_audit(&asked), status, seconds);
    if (config.logs)
        complain("%s %s %d %.3f ms", request->past_head ? request_method(request) : "-",
                 route ? route->path : "-", status_texts[status].number, seconds * 1e3);
}

static void routes_over(struct request *request)
{
    struct caller *caller = &request->caller;
    if (!caller->tenant)
        return;
    caller->tenant->sending -= caller->sending;
    tenant_hold(caller->tenant, &caller->held, 0);
}

void routes_serve(int listener)
{
    const struct http_hooks hooks = {.body_max = routes_body_max,
                                     .admit = routes_admit,
                                     .handle = routes_handle,
                                     .answered = routes_answered,
                                     .over = routes_over};
    http_start(listener, &hooks);
}
