/* The schema, and the upkeep that all requests share. records.c has the statements of single requests.
 *
 * A *record* is a session, a run, or a request that came with an Idempotency-Key. Its bytes are in *parts*:
 * the `state` as the library saves it, its `options` as JSON, and its latest `reply` as Zstandard frames.
 * Each is cut into rows by `place`, which is an offset. Times are milliseconds since 1970. */
#include "server/ledger.h"

#include "common/support.h"
#include "server/config.h"
#include "server/memory.h"
#include "server/quota.h"
#include "server/records.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* ---- The schema ---- */

#define COUNT " BIGINT NOT NULL DEFAULT 0"
#define WORD " TEXT NOT NULL DEFAULT ''"

/* The statements that lead from each version to the next. A released one must never change: add another. */
static const char *const *const migrations[] = {
    (const char *const[]){
        "CREATE TABLE isolet_records (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, kind TEXT NOT NULL,"
        " used" COUNT ", size" COUNT ", digest" WORD ","
        " holder" COUNT ", held_until" COUNT ", acted" COUNT "," /* a request's claim on it */
        " status" COUNT ", parent" WORD ","                      /* of a request */
        " version" COUNT ", image" WORD ", run" WORD ", waiting" COUNT ", portable" COUNT ","
        " state_size" COUNT ", first_size" COUNT ", options_size" COUNT ", reply_size" COUNT ")",
        "CREATE INDEX isolet_records_used ON isolet_records (used)",
        "CREATE INDEX isolet_records_run ON isolet_records (run) WHERE run <> ''",
        "CREATE INDEX isolet_records_parent ON isolet_records (parent) WHERE parent <> ''",
        "CREATE INDEX isolet_records_tenant ON isolet_records (tenant) WHERE size > 0",
        "CREATE INDEX isolet_records_key ON isolet_records (tenant, used) WHERE kind = 'request'",
        "CREATE TABLE isolet_parts (record TEXT NOT NULL REFERENCES isolet_records ON DELETE CASCADE,"
        " part TEXT NOT NULL, place BIGINT NOT NULL, bytes BYTEA NOT NULL, PRIMARY KEY (record, part, "
        "place))",
        "CREATE TABLE isolet_usage (tenant TEXT PRIMARY KEY, requests" COUNT ", runs" COUNT ", calls" COUNT
        ", micros" COUNT ", period" COUNT ", period_base" COUNT ")",
        NULL,
    },
};

static bool migrate(struct task *task UNUSED, struct connection *connection)
{
    const int64_t latest = COUNT_OF(migrations);
    query(connection, connection->dialect->take_lock, NULL, 0);
    query(connection, "CREATE TABLE IF NOT EXISTS isolet_schema (version BIGINT NOT NULL)", NULL, 0);
    int64_t version = query(connection, "SELECT max(version) FROM isolet_schema", NULL, 0)
                          ? column_number(connection, 0)
                          : 0;
    if (version > latest || version < 0) {
        connection->fault = FAULT_REFUSED;
        return problem("its tables have version %" PRId64 ", and this release reads up to %" PRId64, version,
                       latest);
    }
    if (version == 0)
        query(connection, connection->dialect->make_clock, NULL, 0);
    for (; version < latest; version++) {
        for (const char *const *sql = migrations[version]; *sql; sql++)
            query(connection, *sql, NULL, 0);
        QUERY(connection, "INSERT INTO isolet_schema VALUES ($1)", NUMBER(version + 1));
    }
    if (!connection->dialect->is_shared) /* whoever held these has ended */
        query(connection, "UPDATE isolet_records SET held_until = 0 WHERE held_until > 0", NULL, 0);
    return true;
}

/* ---- Upkeep, on a thread of the database ---- */

#define UPKEEP_SECONDS 1.0
#define KEY_REPLIES_MAX (1024 * MIB)

enum { SWEEP_MAX = 5000, KEYS_MAX = 100000, KEYS_MAX_IN_MEMORY = 10000 };

/* What one upkeep tells the database of a tenant, and what it learns. */
struct report {
    const char *name; /* first */
    struct tenant *tenant;
    struct totals counted, added;
    uint64_t period, changes;
    bool prunes;
    uint64_t room; /* for the replies of its keys */

    struct totals shared;
    uint64_t period_base;
    struct holdings stored;
};

static struct {
    struct task task;
    bool is_out, is_behind, wipes, has_deleted;
    double began, due;
    struct report *reports; /* by name */
    size_t count;
} upkeep;

static int compare_reports(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* That of the tenant in the first column, or NULL. */
static struct report *report_of_row(struct connection *connection)
{
    char name[TENANT_NAME_MAX + 1];
    column_text(connection, 0, name, sizeof name);
    return bsearch(&(const char *){name}, upkeep.reports, upkeep.count, sizeof *upkeep.reports,
                   compare_reports);
}

static void sweep(struct connection *connection)
{
    size_t swept = 0;
    bool found = QUERY(
        connection,
        "DELETE FROM isolet_records WHERE used < isolet_now() - $1 AND id IN (SELECT id FROM "
        "isolet_records WHERE used < isolet_now() - $1 AND held_until < isolet_now() LIMIT $2) RETURNING 1",
        NUMBER(fmin(config.idle, 1e12) * 1000), NUMBER(SWEEP_MAX));
    for (; found; found = next_row(connection))
        swept++;
    connection->wants_wipe |= swept || upkeep.wipes;
    upkeep.is_behind = swept == SWEEP_MAX;
}

uint64_t ledger_keys_max(void)
{
    return config.state ? KEYS_MAX : KEYS_MAX_IN_MEMORY;
}

static void add_totals(struct connection *connection, const struct report *report)
{
    const struct totals *added = &report->added;
    if (added->requests || added->runs || added->micros)
        QUERY(connection,
              "INSERT INTO isolet_usage AS old VALUES ($1, $2, $3, $4, $5, $6, 0) ON CONFLICT (tenant) DO "
              "UPDATE SET "
              "requests = old.requests + $2, runs = old.runs + $3, calls = old.calls + $4, micros = "
              "old.micros + $5, "
              "period = $6, period_base = CASE WHEN old.period = $6 THEN old.period_base ELSE old.micros END",
              TEXT(report->name), NUMBER(added->requests), NUMBER(added->runs), NUMBER(added->calls),
              NUMBER(added->micros), NUMBER(report->period));
}

static void read_totals(struct connection *connection)
{
    static const char sql[] =
        "SELECT tenant, requests, runs, calls, micros, period, period_base FROM isolet_usage";
    for (bool found = query(connection, sql, NULL, 0); found; found = next_row(connection)) {
        struct report *report = report_of_row(connection);
        uint64_t row[6];
        for (int i = 0; i < (int)COUNT_OF(row); i++)
            row[i] = (uint64_t)column_number(connection, i + 1);
        if (!report)
            continue;
        report->shared = (struct totals){row[0], row[1], row[2], row[3]};
        report->period_base = row[4] == report->period ? row[5] : row[3];
    }
}

static void read_holdings(struct connection *connection)
{
    static const char sql[] =
        "SELECT tenant, count(*) FILTER (WHERE kind = 'session'), count(*) FILTER (WHERE waiting = 1), "
        "count(*) FILTER (WHERE kind = 'session' OR waiting = 1), CAST(sum(size) AS BIGINT) "
        "FROM isolet_records WHERE size > 0 GROUP BY tenant";
    for (bool found = query(connection, sql, NULL, 0); found; found = next_row(connection)) {
        struct report *report = report_of_row(connection);
        if (report)
            report->stored = (struct holdings){column_number(connection, 1), column_number(connection, 2),
                                               column_number(connection, 3), column_number(connection, 4)};
    }
}

/* The lock keeps two replicas from waiting for each other's rows. */
static bool keep_up(struct task *task UNUSED, struct connection *connection)
{
    query(connection, connection->dialect->take_lock, NULL, 0);
    sweep(connection);
    for (size_t i = 0; i < upkeep.count; i++) {
        upkeep.reports[i].stored = (struct holdings){0};
        add_totals(connection, &upkeep.reports[i]);
        if (upkeep.reports[i].prunes)
            keys_prune(connection, upkeep.reports[i].name, ledger_keys_max(), upkeep.reports[i].room);
    }
    read_totals(connection);
    read_holdings(connection);
    return true;
}

/* ---- Upkeep, on the loop ---- */

enum { MISSED_COUNTS_MAX = 3 };

void ledger_note_change(struct tenant *tenant, struct holdings before, struct holdings after)
{
    struct holdings *stored = &tenant->account.stored;
    stored->sessions += after.sessions - before.sessions;
    stored->waiting += after.waiting - before.waiting;
    stored->live += after.live - before.live;
    stored->bytes += after.bytes - before.bytes;
    tenant->sessions += after.live - before.live;
    tenant->account.changes++;
}

void ledger_note_deletion(void)
{
    upkeep.has_deleted = true;
}

/* A count may lack what this process changed meanwhile. It is then passed over, but only a few times. */
static void take_report(const struct report *report)
{
    struct account *account = &report->tenant->account;
    account->saved = report->counted;
    account->shared = report->shared;
    account->period = report->period;
    account->period_base = report->period_base;
    if (account->changes != report->changes && account->missed_counts++ < MISSED_COUNTS_MAX)
        return;
    account->missed_counts = 0;
    ledger_note_change(report->tenant, account->stored, report->stored);
}

/* With very many records, counting them takes no more than a tenth of the time. */
static void end_upkeep(struct task *task)
{
    for (size_t i = 0; i < upkeep.count; i++)
        if (!task->fault)
            take_report(&upkeep.reports[i]);
        else if (task->fault == FAULT_UNSURE) /* better to count too little than twice */
            upkeep.reports[i].tenant->account.saved = upkeep.reports[i].counted;
    double took = task->fault ? 0 : seconds_now() - upkeep.began;
    upkeep.due =
        upkeep.is_behind && !task->fault ? 0 : upkeep.began + fmax(UPKEEP_SECONDS, fmin(10 * took, 10));
    upkeep.has_deleted |= upkeep.wipes && task->fault;
    upkeep.is_out = false;
}

/* Pruning goes through all of a tenant's keys, so it waits until they may be a tenth past a bound. */
static void plan_pruning(struct report *report)
{
    struct account *account = &report->tenant->account;
    const struct quotas *quotas = &report->tenant->policy->quotas;
    bool must_go = !config.state && memory_is_tight();
    report->room = config.state ? size_min(quotas->stored, KEY_REPLIES_MAX)
                                : size_min(quotas->memory, config.memory_max) / 16;
    report->room = must_go ? size_min(report->room, MIB) : report->room;
    report->prunes =
        must_go || account->new_keys > ledger_keys_max() / 10 || account->new_key_bytes > report->room / 10;
    if (report->prunes)
        account->new_keys = account->new_key_bytes = 0;
}

static void begin_upkeep(void)
{
    upkeep.count = 0;
    FOR_EACH_TENANT(tenant)
    {
        const struct account *account = &tenant->account;
        upkeep.reports = reallocate(upkeep.reports, (upkeep.count + 1) * sizeof *upkeep.reports);
        upkeep.reports[upkeep.count++] =
            (struct report){.name = tenant->name,
                            .tenant = tenant,
                            .counted = account->counted,
                            .added = totals_minus(account->counted, account->saved),
                            .period = quota_period(tenant),
                            .changes = account->changes};
        plan_pruning(&upkeep.reports[upkeep.count - 1]);
    }
    qsort(upkeep.reports, upkeep.count, sizeof *upkeep.reports, compare_reports);
    upkeep.task = (struct task){.work = keep_up, .done = end_upkeep};
    upkeep.wipes = upkeep.has_deleted;
    upkeep.has_deleted = false;
    upkeep.began = seconds_now();
    upkeep.is_out = true;
    database_submit(&upkeep.task);
}

void ledger_tick(void)
{
    if (!upkeep.is_out && seconds_now() >= upkeep.due)
        begin_upkeep();
}

static void await_upkeep(void)
{
    while (upkeep.is_out)
        event_base_loop(config.base, EVLOOP_ONCE);
}

bool ledger_start(void)
{
    if (!database_start(&(struct task){.work = migrate}))
        return false;
    begin_upkeep();
    await_upkeep();
    return true;
}

void ledger_stop(void)
{
    await_upkeep();
    if (upkeep.reports) {
        begin_upkeep();
        await_upkeep();
    }
    database_stop();
    free(upkeep.reports);
}
