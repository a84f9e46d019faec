/* The table of routes, and their handlers. A handler runs on the loop: it answers at once, refuses, or starts
 * a job for the route's action. */
#include "server/routes.h"

#include "common/support.h"
#include "server/access.h"
#include "server/config.h"
#include "server/imports.h"
#include "server/job.h"
#include "server/metrics.h"

#include <stdio.h>
#include <string.h>

EMBED(asset_playground, "playground.html");
EMBED(asset_openapi, "openapi.json");

#define PAGE_HEADERS                                                                                         \
    "Content-Type: text/html; charset=utf-8\r\n"                                                             \
    "Content-Security-Policy: default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "   \
    "img-src data:; connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'\r\n"

/* ---- Handlers ---- */

typedef void handler(struct job_request *asked);

static void refuse(const struct job_request *asked, enum status status, const char *message)
{
    problem("%s", message);
    http_refuse(asked->exchange, status, JSON_HEADERS);
}

static void send_text(const struct job_request *asked, enum status status, const char *headers,
                      const char *text)
{
    struct reply *body = reply_new();
    put_text(reply_text(body), text);
    http_reply(asked->exchange, status, headers, body);
}

static void show_playground(struct job_request *asked)
{
    send_text(asked, STATUS_OK, PAGE_HEADERS, asset_playground);
}

static void show_openapi(struct job_request *asked)
{
    send_text(asked, STATUS_OK, JSON_HEADERS, asset_openapi);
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

static void show_session(struct job_request *asked)
{
    const struct store_entry *entry = asked->entry;
    char text[160];
    (void)snprintf(text, sizeof text, "{\"session\":\"%s\"%s%s%s%s}\n", entry->names[ID_SESSION].id.text,
                   entry->is_waiting ? ",\"run\":\"" : "",
                   entry->is_waiting ? entry->names[ID_RUN].id.text : "", entry->is_waiting ? "\"" : "",
                   entry->is_portable ? "" : ",\"portable\":false");
    send_text(asked, STATUS_OK, JSON_HEADERS, text);
}

static void show_run(struct job_request *asked)
{
    if (asked->entry->reply) {
        job_repeat_reply(asked->exchange, asked->request, asked->entry->reply);
        return;
    }
    asked->entry->answered = (struct sha256){0};
    refuse(
        asked, STATUS_CONFLICT,
        "the run's latest result was large, and was given up when memory was short; if the run is waiting, "
        "send it an empty list of answers to get its pending calls and files again");
}

/* Work on an existing run or session is admitted even when memory is tight, since finishing frees memory. */
static void continue_work(struct job_request *asked)
{
    if (jobs_count() >= config.running_max)
        refuse(asked, STATUS_OVERLOADED, "the service has as many requests at work as it takes");
    else
        job_start(asked);
}

static void add_work(struct job_request *asked)
{
    if (memory_is_tight())
        refuse(asked, STATUS_OVERLOADED, "the service is short of memory");
    else
        continue_work(asked);
}

static void add_import(struct job_request *asked)
{
    enum status status = import_check_memory(asked->request);
    asked->reserved = import_memory_to_come(asked->request);
    if (status == STATUS_OK)
        add_work(asked);
    else
        http_refuse(asked->exchange, status, JSON_HEADERS);
}

/* Exports and reads are how state gets out, so none is too large. Past the bound, they go one at a time. */
static void export_entry(struct job_request *asked)
{
    if (memory_excess() && http_holds_large_reply())
        refuse(asked, STATUS_OVERLOADED, "the service is short of memory");
    else
        continue_work(asked);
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

static bool is_at_work_on(const struct job *job, const struct sha256 *digest)
{
    return job && job->is_repeatable && digest_equals(&job->digest, digest);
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
    if (is_at_work_on(latest, &digest))
        job_attach(latest, asked->exchange, asked->request);
    else if (digest_equals(&entry->answered, &digest))
        show_run(asked);
    else if (memory_excess() || lacks_room_for_reply(entry))
        refuse(asked, STATUS_OVERLOADED, "the service is short of memory");
    else
        if_waiting(asked, continue_work);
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
        job_start(asked);
    } else {
        store_name(entry, ID_RUN, &(struct id){""});
        send_text(asked, STATUS_NO_CONTENT, "", "");
    }
}

/* ---- Routes ---- */

/* The rows of one path are together, and a fixed path comes before a pattern that it would match. */
static const struct route {
    const char *method, *path;
    handler *handle;
    work_action *action;
} routes[] = {
    {"POST", "/v1/run", add_work, action_run},
    {"POST", "/v1/runs/import", add_import, action_bounded_import_run},
    {"GET", "/v1/runs/{run}", show_run, NULL},
    {"DELETE", "/v1/runs/{run}", delete_run, action_roll_back},
    {"POST", "/v1/runs/{run}/answers", take_answers, action_answer},
    {"GET", "/v1/runs/{run}/export", export_run, action_export},
    {"POST", "/v1/sessions", add_work, action_create},
    {"POST", "/v1/sessions/import", add_import, action_bounded_import_session},
    {"GET", "/v1/sessions/{session}", show_session, NULL},
    {"DELETE", "/v1/sessions/{session}", delete_entry, NULL},
    {"POST", "/v1/sessions/{session}/run", add_work, action_turn},
    {"GET", "/v1/sessions/{session}/files", continue_work, action_list_files},
    {"POST", "/v1/sessions/{session}/read", export_entry, action_read_file},
    {"POST", "/v1/sessions/{session}/fork", add_work, action_fork},
    {"GET", "/v1/sessions/{session}/export", export_entry, action_export},
    {"POST", "/v1/isolated-run", add_work, action_isolated_run},
    {"GET", "/metrics", show_metrics, NULL},
    {"GET", "/healthz", show_health, NULL},
    {"GET", "/openapi.json", show_openapi, NULL},
    {"GET", "/", show_playground, NULL},
    {0},
};

static bool is_public(const struct route *route)
{
    return route && (route->handle == show_health || route->handle == show_openapi ||
                     route->handle == show_playground);
}

static bool is_import(const struct route *route)
{
    return route && route->handle == add_import;
}

static bool matches(const char *pattern, const char *path, isolet_bytes *id)
{
    size_t fixed = strcspn(pattern, "{");
    if (!pattern[fixed])
        return strcmp(pattern, path) == 0;
    if (strncmp(pattern, path, fixed) != 0)
        return false;
    size_t size = strcspn(path + fixed, "/");
    if (strcmp(strchr(pattern, '}') + 1, path + fixed + size) != 0)
        return false;
    *id = (isolet_bytes){path + fixed, size};
    return true;
}

/* The first row of the request's path, or NULL. */
static const struct route *find_path(const struct request *request, isolet_bytes *id)
{
    for (const struct route *route = routes; route->path; route++)
        if (matches(route->path, request->head[HEAD_TARGET], id))
            return route;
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

static uint64_t routes_body_max(const struct request *request)
{
    isolet_bytes id;
    return is_import(find_path(request, &id)) ? import_body_max() : config.body_max;
}

static enum status routes_admit(const struct request *request)
{
    isolet_bytes id;
    const struct route *route = find_path(request, &id);
    enum status status = access_check(request, is_public(route) && !request->has_body);
    if (status == STATUS_OK && is_import(route))
        return import_check_memory(request);
    if (status != STATUS_OK || !evbuffer_get_length(request->body) || !memory_excess())
        return status;
    problem("the service is short of memory");
    return STATUS_OVERLOADED;
}

static void routes_handle(struct exchange *exchange, struct request *request)
{
    isolet_bytes id = {0};
    struct job_request asked = {.exchange = exchange, .request = request};
    const struct route *route = find_path(request, &id);
    if (!route)
        refuse(&asked, STATUS_NOT_FOUND, "there is no such path; /openapi.json lists them");
    else
        route = find_method(&asked, route);
    if (!route)
        return;
    bool names_run = strstr(route->path, "{run}") != NULL;
    asked.entry = store_find(names_run ? ID_RUN : ID_SESSION, id);
    if (id.data && !asked.entry) {
        problem("there is no such %s here; it may have expired, or be on another replica",
                names_run ? "run" : "session");
        http_refuse(exchange, STATUS_NOT_FOUND, JSON_HEADERS);
        return;
    }
    asked.action = route->action;
    route->handle(&asked);
}

/* A line holds nothing that a caller or a guest wrote, and no id, since an id is all it takes to use a
 * session. */
static void routes_answered(const struct request *request, enum status status, double seconds)
{
    isolet_bytes id;
    metrics_count_reply(status, seconds);
    if (!config.logs)
        return;
    const struct route *route = find_path(request, &id);
    complain("%s %s %d %.3f ms", request->past_head ? request_method(request) : "-",
             route ? route->path : "-", status_texts[status].number, seconds * 1e3);
}

void routes_serve(int listener)
{
    const struct http_hooks hooks = {.body_max = routes_body_max,
                                     .admit = routes_admit,
                                     .handle = routes_handle,
                                     .answered = routes_answered};
    http_start(listener, &hooks);
}
