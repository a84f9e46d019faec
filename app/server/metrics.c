/* Counts replies and runs, and writes the page at /metrics. */
#include "server/metrics.h"

#include "common/support.h"
#include "server/audit.h"
#include "server/config.h"
#include "server/database.h"
#include "server/http.h"
#include "server/memory.h"
#include "server/store.h"

#include <inttypes.h>

static const double bounds[] = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60};

static struct {
    uint64_t replies[STATUS_COUNT];
    uint64_t durations[COUNT_OF(bounds) + 1];
    double seconds;
    uint64_t outcomes[ISOLET_OUTCOME_CRASH + 1];
    double cpu;
    uint64_t calls;
} counts;

void metrics_count_reply(enum status status, double seconds)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(bounds) && seconds > bounds[bucket])
        bucket++;
    counts.replies[status]++;
    counts.durations[bucket]++;
    counts.seconds += seconds;
}

/* The statistics of a paused run are counted when it ends, since they are those of the whole run. */
void metrics_count_run(isolet_outcome outcome, const isolet_stats *stats)
{
    counts.outcomes[outcome]++;
    if (outcome == ISOLET_OUTCOME_PAUSED)
        return;
    counts.cpu += stats->cpu;
    counts.calls += stats->calls;
}

static void put_head(struct evbuffer *out, const char *name, const char *type, const char *help)
{
    evbuffer_add_printf(out, "# HELP isolet_%s %s\n# TYPE isolet_%s %s\n", name, help, name, type);
}

static void put_durations(struct evbuffer *out)
{
    uint64_t total = 0;
    put_head(out, "request_seconds", "histogram", "Time from the first byte of a request to its reply.");
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        total += counts.durations[i];
        evbuffer_add_printf(out, "isolet_request_seconds_bucket{le=\"%g\"} %" PRIu64 "\n", bounds[i], total);
    }
    total += counts.durations[COUNT_OF(bounds)];
    evbuffer_add_printf(out,
                        "isolet_request_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n"
                        "isolet_request_seconds_sum %f\nisolet_request_seconds_count %" PRIu64 "\n",
                        total, counts.seconds, total);
}

static void put_replies(struct evbuffer *out)
{
    uint64_t sum = 0;
    put_head(out, "requests_total", "counter", "Replies, by status.");
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        int number = status_texts[status].number;
        sum += counts.replies[status];
        if (status + 1 < STATUS_COUNT && status_texts[status + 1].number == number)
            continue;
        evbuffer_add_printf(out, "isolet_requests_total{status=\"%d\"} %" PRIu64 "\n", number, sum);
        sum = 0;
    }
}

struct figure {
    const char *name, *type, *help;
    double value;
};

/* The figure with this number, or past the last, one without a name. */
static struct figure figure_of(const struct tenant *tenant, size_t number)
{
    const struct account *account = &tenant->account;
    const struct figure figures[] = {
        {"tenant_requests_total", "counter", "Requests.", (double)account->counted.requests},
        {"tenant_quota_refusals_total", "counter", "Requests refused at a quota.", (double)account->refusals},
        {"tenant_runs_total", "counter", "Runs that have ended.", (double)account->counted.runs},
        {"tenant_tool_calls_total", "counter", "Tool calls of those runs.", (double)account->counted.calls},
        {"tenant_cpu_seconds_total", "counter", "Time on the service's threads.",
         (double)account->counted.micros / 1e6},
        {"tenant_running", "gauge", "Requests at work.", (double)tenant->running},
        {"tenant_sessions", "gauge", "Sessions and waiting runs.", (double)tenant->sessions},
        {"tenant_memory_bytes", "gauge", "Memory that counts against the quota.",
         (double)memory_used_by(tenant)},
        {"tenant_stored_bytes", "gauge", "Bytes in the database.", (double)account->stored.bytes},
        {0},
    };
    return figures[number];
}

static void put_tenants(struct evbuffer *out)
{
    struct figure figure;
    for (size_t number = 0; (figure = figure_of(tenants_first(), number)).name; number++) {
        put_head(out, figure.name, figure.type, figure.help);
        FOR_EACH_TENANT(tenant)
        evbuffer_add_printf(out, "isolet_%s{tenant=\"%s\"} %.15g\n", figure.name, tenant->name,
                            figure_of(tenant, number).value);
    }
}

void metrics_put(struct evbuffer *out, size_t jobs)
{
    struct holdings stored = {0};
    FOR_EACH_TENANT(tenant)
    {
        struct holdings own = store_count(tenant);
        stored.sessions += own.sessions;
        stored.waiting += own.waiting;
    }
    const struct figure figures[] = {
        {"run_cpu_seconds_total", "counter", "Time spent in Python runs that have ended.", counts.cpu},
        {"tool_calls_total", "counter", "Tool calls of runs that have ended.", (double)counts.calls},
        {"running", "gauge", "Requests at work.", (double)jobs},
        {"waiting_runs", "gauge", "Runs that wait for a caller's answers.", (double)stored.waiting},
        {"sessions", "gauge", "Sessions.", (double)stored.sessions},
        {"connections", "gauge", "Open connections.", (double)http_connections()},
        {"worker_processes", "gauge", "Confined processes that run programs.",
         (double)tenants_worker_memory(true).processes},
        {"memory_bytes", "gauge", "Resident memory that no file backs.", (double)memory_used()},
        {"memory_limit_bytes", "gauge", "The bound on that memory.", (double)config.memory_max},
        {"database_up", "gauge", "Whether the latest use of the database worked.", database_is_up()},
        {"audit_lines_lost_total", "counter", "Lines that could not be written to the audit log.",
         (double)audit_losses()},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        put_head(out, figures[i].name, figures[i].type, figures[i].help);
        evbuffer_add_printf(out, "isolet_%s %.15g\n", figures[i].name, figures[i].value);
    }
    put_head(out, "runs_total", "counter", "Results of Python runs, by outcome.");
    for (isolet_outcome outcome = 0; outcome < COUNT_OF(counts.outcomes); outcome++)
        evbuffer_add_printf(out, "isolet_runs_total{outcome=\"%s\"} %" PRIu64 "\n",
                            isolet_outcome_name(outcome), counts.outcomes[outcome]);
    put_replies(out);
    put_durations(out);
    put_tenants(out);
}
