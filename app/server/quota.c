/* Quotas. Requests are counted by a bucket that holds a second's worth. CPU time is counted in periods that
 * follow the clock, so that all replicas agree on when one begins. */
#include "server/quota.h"

#include "common/support.h"
#include "server/config.h"
#include "server/memory.h"

#include <inttypes.h>
#include <math.h>

/* ---- Totals ---- */

struct totals totals_minus(struct totals all, struct totals part)
{
    return (struct totals){all.requests - part.requests, all.runs - part.runs, all.calls - part.calls,
                           all.micros - part.micros};
}

struct totals quota_totals(const struct tenant *tenant)
{
    const struct account *account = &tenant->account;
    return totals_minus(account->shared, totals_minus(account->saved, account->counted));
}

uint64_t quota_period(struct tenant *tenant)
{
    uint64_t now = (uint64_t)time(NULL);
    uint64_t began = now - now % tenant->policy->quotas.period;
    if (tenant->account.period != began)
        tenant->account.period_base = quota_totals(tenant).micros;
    return tenant->account.period = began;
}

static double cpu_in_period(struct tenant *tenant)
{
    quota_period(tenant);
    return fmax((double)quota_totals(tenant).micros - (double)tenant->account.period_base, 0) / 1e6;
}

/* ---- Checks ---- */

static enum status refuse(enum status status, const char *name, double most, const char *unit)
{
    problem("you are at your quota-%s of %.15g %s", name, most, unit);
    return status;
}

/* Without --config, the only quotas are two bounds of the service. */
static enum status refuse_for_service(const char *what, uint64_t most)
{
    problem("the service has as many %s as it takes (%" PRIu64 ")", what, most);
    return STATUS_OVERLOADED;
}

enum status quota_take_request(struct tenant *tenant)
{
    struct account *account = &tenant->account;
    double now = seconds_now();
    double rate = (double)tenant->policy->quotas.requests;
    account->counted.requests++;
    account->tokens = fmin(rate, account->tokens + (now - account->refilled) * rate);
    account->refilled = now;
    if (account->tokens < 1)
        return refuse(STATUS_QUOTA_REQUESTS, "requests", rate, "requests a second");
    account->tokens--;
    return STATUS_OK;
}

enum status quota_check_running(const struct tenant *tenant)
{
    uint64_t most = tenant->policy->quotas.running;
    if (tenant->running < most)
        return STATUS_OK;
    return config.tenants_path ? refuse(STATUS_QUOTA_RUNNING, "running", (double)most, "requests at work")
                               : refuse_for_service("requests at work", most);
}

enum status quota_take_session(struct tenant *tenant, const struct policy *policy)
{
    uint64_t most = policy->quotas.sessions;
    if ((double)tenant->sessions++ < (double)most)
        return STATUS_OK;
    tenant->sessions--;
    return config.tenants_path
               ? refuse(STATUS_QUOTA_SESSIONS, "sessions", (double)most, "sessions and waiting runs")
               : refuse_for_service("sessions and waiting runs", most);
}

enum status quota_check_memory(const struct tenant *tenant)
{
    double most = (double)tenant->policy->quotas.memory;
    return memory_excess_of(tenant) ? refuse(STATUS_QUOTA_MEMORY, "memory", most / MIB, "MiB") : STATUS_OK;
}

enum status quota_check_stored(const struct tenant *tenant)
{
    double most = (double)tenant->policy->quotas.stored;
    return (double)tenant->account.stored.bytes < most
               ? STATUS_OK
               : refuse(STATUS_QUOTA_STORED, "stored", most / MIB, "MiB; delete a session to make room");
}

enum status quota_check_cpu(struct tenant *tenant)
{
    const struct quotas *quotas = &tenant->policy->quotas;
    if (cpu_in_period(tenant) < quotas->cpu)
        return STATUS_OK;
    problem("you are at your quota-cpu of %.15g s in %" PRIu64 " s; the next period begins in %" PRIu64 " s",
            quotas->cpu, quotas->period, quota_period_left(tenant));
    return STATUS_QUOTA_CPU;
}

uint64_t quota_period_left(const struct tenant *tenant)
{
    uint64_t length = tenant->policy->quotas.period;
    return length - (uint64_t)time(NULL) % length;
}

/* ---- The report ---- */

static void put_quota(struct evbuffer *out, const char *name, double used, double most)
{
    evbuffer_add_printf(out, "\"%s\":{\"used\":%.15g,\"limit\":", name, used);
    evbuffer_add_printf(out, most < (double)UINT64_MAX ? "%.15g}," : "null},", most);
}

void quota_put_usage(struct evbuffer *out, struct tenant *tenant)
{
    const struct quotas *quotas = &tenant->policy->quotas;
    struct totals totals = quota_totals(tenant);
    double rate = (double)quotas->requests;
    evbuffer_add_printf(out,
                        "{\"tenant\":\"%s\",\"requests\":%" PRIu64 ",\"runs\":%" PRIu64
                        ",\"tool_calls\":%" PRIu64 ",\"cpu\":%.6f,\"quotas\":{",
                        tenant->name, totals.requests, totals.runs, totals.calls,
                        (double)totals.micros / 1e6);
    put_quota(out, "running", (double)tenant->running, (double)quotas->running);
    put_quota(out, "sessions", (double)tenant->sessions, (double)quotas->sessions);
    put_quota(out, "memory", (double)memory_used_by(tenant), (double)quotas->memory);
    put_quota(out, "stored", (double)tenant->account.stored.bytes, (double)quotas->stored);
    put_quota(out, "cpu", cpu_in_period(tenant), quotas->cpu);
    evbuffer_add_printf(
        out, rate < (double)UINT64_MAX ? "\"requests\":{\"limit\":%.15g}" : "\"requests\":{\"limit\":null}",
        rate);
    evbuffer_add_printf(out, "},\"period\":{\"start\":%" PRIu64 ",\"seconds\":%" PRIu64 "}}",
                        quota_period(tenant), quotas->period);
}
