/* `isolet serve`: reads the operator's options, starts the service, and drains it at a signal.
 *
 * One thread runs the event loop, which has the connections (http.c) and the sessions (store.c). A request
 * finds its route (routes.c) and becomes a job (job.c), whose slow steps (work.c) run on the workers
 * (workers.c). It is a tenant's (tenant.c), under that tenant's policy and quotas. With --state, its ticket
 * (ticket.c) takes it to the database and back. */
#include "server/serve.h"

#include "common/support.h"
#include "os/process.h"
#include "server/access.h"
#include "server/audit.h"
#include "server/config.h"
#include "server/job.h"
#include "server/ledger.h"
#include "server/memory.h"
#include "server/routes.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* An engine's idle isolates may hold half of this. */
#define MEMORY_LEAST (256 * MIB)
#define TIDY_SECONDS 0.25
#define DRAIN_CHECK_SECONDS 0.01
/* After the runs are cancelled, their replies get this long to leave. */
#define LAST_SECONDS 1.0

static struct event *ticker;
static double drain_ends; /* 0 until it begins */

/* ---- Options ---- */

static bool option_total_memory(const char *text, void *target)
{
    return (option_mebibytes(text, target) && *(uint64_t *)target >= MEMORY_LEAST) ||
           problem("a number of MiB from %d up", (int)(MEMORY_LEAST / MIB));
}

#define AT(member) offsetof(struct config, member)

static const struct option serve_options[] = {
    {"--listen", "HOST:PORT", option_text, AT(listen),
     "Where to listen; port 0 takes a free one (127.0.0.1:8080)"},
    {"--config", "FILE", option_text, AT(tenants_path),
     "The tenants, with their keys and quotas; read again on SIGHUP"},
    {"--state", "FILE|URL", option_text, AT(state),
     "Keep sessions and waiting runs in SQLite, or at postgresql://..."},
    {"--workers", "N", option_positive, AT(workers), "Threads that run programs (one for each core)"},
    {"--runner", "NAME", option_repeated, AT(runners),
     "A runner that isolated runs may name (" DEFAULT_RUNNER ")"},
    {"--child", NULL, option_switch, AT(is_child), "Stop at once when stdin ends, and not at Ctrl-C"},
    {"--log", NULL, option_switch, AT(logs), "Write a line to stderr for each request"},
    {"--audit", "FILE", option_text, AT(audit_path), "Append a line of JSON for each request; - is stdout"},
    {"--audit-content", NULL, option_switch, AT(audits_content),
     "Put sources and tools' arguments in those lines"},
    {0},
};

static const struct option bound_options[] = {
    {"--max-connections", "N", option_positive, AT(connections_max), "Open connections (10000)"},
    {"--max-running", "N", option_positive, AT(running_max), "Requests at work (1000)"},
    {"--max-sessions", "N", option_positive, AT(sessions_max), "Sessions and waiting runs (20000)"},
    {"--max-body", "MIB", option_mebibytes, AT(body_max),
     "A request's body, apart from an import's state (64)"},
    {"--total-memory", "MIB", option_total_memory, AT(memory_max),
     "The whole service's (half of the machine's)"},
    {"--idle", "SECONDS", option_seconds, AT(idle), "Until an unused session or waiting run expires (900)"},
    {"--client-timeout", "SECONDS", option_seconds, AT(client_timeout),
     "For sending a request, or taking a reply (10)"},
    {"--drain", "SECONDS", option_seconds, AT(drain), "After SIGTERM, until runs are cancelled (25)"},
    {0},
};

static int parse_arguments(char **args)
{
    const struct option_group groups[] = {
        {"Options", serve_options, &config},
        {"Bounds of the service", bound_options, &config},
        {"Tools for every run", tool_options, &config.settings},
        {"Folders and URLs for every run", grant_options, &config.settings},
        {"Limits of a run, which a caller may lower", limit_options(), &config.settings},
        {"Engine", engine_options, &config.settings},
        {0},
    };
    const struct usage usage = {
        .command = "serve",
        .synopsis =
            "[OPTION]...\n\nServes runs and sessions over HTTP, with a playground at / and the API at\n"
            "/openapi.json. If ISOLET_TOKEN is set, callers send it as a bearer token. With --config they\n"
            "send their own keys. With neither, only this machine is served. --image may be repeated: a\n"
            "request then names one, or gets the last.",
        .epilogue = "Example:\n  curl localhost:8080/v1/run -d '{\"source\": \"1 + 1\"}'",
        .groups = groups,
    };
    return options_parse(&usage, args);
}

/* Half of the descriptors are left for commands and the library. */
static void fit_to_machine(void)
{
    struct rlimit files;
    if (!config.workers)
        config.workers = isolet_cores();
    if (!config.memory_max)
        config.memory_max = process_machine_memory() / 2;
    if (config.settings.engine_options.program_cache > config.memory_max / 8)
        config.settings.engine_options.program_cache = config.memory_max / 8;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (config.connections_max > files.rlim_max / 2)
        config.connections_max = files.rlim_max / 2;
}

/* ---- From the start to the drain ---- */

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    set_timer(ticker, drain_ends ? DRAIN_CHECK_SECONDS : TIDY_SECONDS);
    jobs_renew();
    ledger_tick();
    if (!drain_ends) {
        FOR_EACH_TENANT(tenant)
        jobs_tidy(tenant);
        return;
    }
    if (seconds_now() > drain_ends + LAST_SECONDS)
        http_close_all();
    if (seconds_now() > drain_ends || !http_connections())
        jobs_stop(config.state && seconds_now() <= drain_ends);
    if (!http_connections() && !jobs_count())
        event_base_loopbreak(config.base);
}

/* A second signal ends the waiting. */
static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *context UNUSED)
{
    if (drain_ends) {
        drain_ends = fmin(drain_ends, seconds_now());
        return;
    }
    drain_ends = seconds_now() + config.drain;
    http_drain();
    complain("draining; requests at work: %zu", jobs_count());
    set_timer(ticker, 0);
}

/* A file that was cut short may be valid, so the operator is told whom it lacks. */
static void report_tenants(void)
{
    size_t count = 0;
    struct evbuffer *others = evbuffer_new();
    FOR_EACH_TENANT(tenant)
    {
        count += tenant->is_listed;
        if (!tenant->is_listed)
            evbuffer_add_printf(others, "%s %s",
                                evbuffer_get_length(others) ? "," : "; no longer there:", tenant->name);
    }
    evbuffer_add(others, "", 1);
    complain("read %s again; tenants: %zu%s", config.tenants_path, count, bytes_of(others).data);
    evbuffer_free(others);
}

static void on_hangup(evutil_socket_t number UNUSED, short what UNUSED, void *context UNUSED)
{
    if (!audit_open())
        complain("%s", problem_text());
    if (config.tenants_path && tenants_load() == ISOLET_OK)
        report_tenants();
    else if (config.tenants_path)
        complain("%s; the tenants stay as they were", problem_text());
}

/* The parent holds the other end of stdin, which closes however the parent ends. A terminal's signals reach
 * both, and it is for the parent to act on them. */
static void on_stdin(evutil_socket_t fd, short what UNUSED, void *event)
{
    char dropped[256];
    ssize_t size = read(fd, dropped, sizeof dropped);
    if (size > 0 || (size < 0 && (errno == EINTR || errno == EAGAIN)))
        return;
    event_del(event);
    if (!drain_ends)
        http_drain();
    drain_ends = seconds_now();
    set_timer(ticker, 0);
}

static void serve(int listener, const char *address)
{
    struct event *signals[] = {
        evsignal_new(config.base, SIGTERM, on_signal, NULL),
        config.is_child
            ? event_new(config.base, STDIN_FILENO, EV_READ | EV_PERSIST, on_stdin, event_self_cbarg())
            : evsignal_new(config.base, SIGINT, on_signal, NULL),
        evsignal_new(config.base, SIGHUP, on_hangup, NULL),
    };
    /* Otherwise SIGHUP ends the service. */
    bool rereads = config.tenants_path || config.audit_path;
    for (size_t i = 0; i < COUNT_OF(signals) - !rereads; i++)
        event_add(signals[i], NULL);
    ticker = evtimer_new(config.base, on_tick, NULL);
    set_timer(ticker, TIDY_SECONDS);
    routes_serve(listener);
    complain("listening on http://%s", address);

    event_base_dispatch(config.base);

    event_free(ticker);
    commands_await_all(config.base);
    workers_stop();
    FOR_EACH_TENANT(tenant)
    store_expire(tenant, 0);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(signals[i]);
}

static void do_nothing(int number UNUSED)
{
}

/* A handler, unlike SIG_IGN, is not passed on to the operator's commands. */
static bool become_child(void)
{
    struct stat input;
    const struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    return (fstat(STDIN_FILENO, &input) == 0 && (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode))) ||
           problem("--child needs a pipe as stdin");
}

static int start(void)
{
    char address[ADDRESS_TEXT_MAX];
    int listener = (!config.is_child || become_child()) && access_read_token()
                       ? listener_open(config.listen, address)
                       : -1;
    if (listener < 0)
        return exit_for_problem();
    fit_to_machine();
    config.started = seconds_now();
    isolet_status status = memory_start() && audit_open() ? tenants_load() : ISOLET_E_ARGUMENT;
    if (status != ISOLET_OK)
        return exit_for_failure(status);
    config.base = must(event_base_new());
    int code = EXIT_DONE;
    if (!ledger_start())
        code = exit_for_problem();
    else if (!jobs_start())
        code = exit_for_failure(ISOLET_E_SYSTEM);
    else
        serve(listener, address);
    ledger_stop();
    event_base_free(config.base);
    return code;
}

int command_serve(char **args)
{
    int code = parse_arguments(args);
    if (code == OPTIONS_GO_ON)
        code = start();
    tenants_free();
    free((void *)config.runners.items);
    settings_close(&config.settings);
    return code;
}
