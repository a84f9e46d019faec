/* Counts replies and runs, and writes the page at /metrics. */
#include "server/metrics.h"

#include "common/support.h"
#include "server/config.h"
#include "server/http.h"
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

void metrics_put(struct evbuffer *out, size_t jobs)
{
    struct store_counts stored = store_count();
    const struct {
        const char *name, *type, *help;
        double value;
    } figures[] = {
        {"run_cpu_seconds_total", "counter", "Time spent in Python runs that have ended.", counts.cpu},
        {"tool_calls_total", "counter", "Tool calls of runs that have ended.", (double)counts.calls},
        {"running", "gauge", "Requests at work.", (double)jobs},
        {"waiting_runs", "gauge", "Runs that wait for a caller's answers.", (double)stored.waiting},
        {"sessions", "gauge", "Sessions.", (double)stored.sessions},
        {"connections", "gauge", "Open connections.", (double)http_connections()},
        {"worker_processes", "gauge", "Confined processes that run programs.",
         (double)isolet_engine_workers(config.settings.engine, NULL, 0)},
        {"memory_bytes", "gauge", "Resident memory that no file backs.", (double)memory_used()},
        {"memory_limit_bytes", "gauge", "The bound on that memory.", (double)config.memory_max},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        put_head(out, figures[i].name, figures[i].type, figures[i].help);
        evbuffer_add_printf(out, "isolet_%s %.15g\n", figures[i].name, figures[i].value);
    }
    put_head(out, "runs_total", "counter", "Results of Python runs, by outcome.");
    for (isolet_outcome outcome = 0; outcome < COUNT_OF(counts.outcomes); outcome++)
        evbuffer_add_printf(out, "isolet_runs_total{outcome=\"%s\"} %" PRIu64 "\n",
                            isolet_outcome_name(outcome), counts.outcomes[outcome]);
    put_head(out, "requests_total", "counter", "Replies, by status.");
    for (enum status status = 0; status < STATUS_COUNT; status++)
        evbuffer_add_printf(out, "isolet_requests_total{status=\"%d\"} %" PRIu64 "\n",
                            status_texts[status].number, counts.replies[status]);
    put_durations(out);
}
