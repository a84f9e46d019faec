/* The threads of the database. Each has a connection, takes some tasks from the queue, does them in one
 * transaction, and hands them back to the loop. Heavy tasks queue apart and go one at a time, so that a light
 * one waits for at most one of them. */
#include "server/database.h"

#include "common/support.h"
#include "os/process.h"
#include "server/config.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* For this long after a connection could not be made, tasks fail without another try. */
#define REST_SECONDS 0.1

enum { HEAVY_BYTES = 256 << 10 };

STAILQ_HEAD(tasks, task);

struct clerk {
    pthread_t thread;
    struct connection connection;
    double resting_until;
};

static struct {
    pthread_mutex_t lock; /* for the queues and the flags */
    pthread_cond_t has_work;
    struct tasks light, heavy, finished;
    bool stopping, is_failing, has_heavy_out, is_heavy_due;
    struct doorbell doorbell;
    struct event *collector;
    struct clerk *clerks;
    size_t count, out; /* clerks, and tasks that are not done */
} office = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_work = PTHREAD_COND_INITIALIZER,
    .light = STAILQ_HEAD_INITIALIZER(office.light),
    .heavy = STAILQ_HEAD_INITIALIZER(office.heavy),
    .finished = STAILQ_HEAD_INITIALIZER(office.finished),
};

/* ---- Statements ---- */

bool query(struct connection *connection, const char *sql, const struct sql_value *values, size_t count)
{
    return !connection->fault && connection->dialect->start(connection, sql, values, count);
}

bool next_row(struct connection *connection)
{
    return !connection->fault && connection->dialect->next(connection);
}

int64_t column_number(struct connection *connection, int column)
{
    return connection->dialect->number(connection, column);
}

isolet_bytes column_bytes(struct connection *connection, int column)
{
    return connection->dialect->bytes(connection, column);
}

void column_text(struct connection *connection, int column, char *out, size_t room)
{
    isolet_bytes text = column_bytes(connection, column);
    (void)snprintf(out, room, "%.*s", (int)text.size, text.data);
}

/* ---- Transactions ---- */

static void command(struct connection *connection, const char *sql)
{
    query(connection, sql, NULL, 0);
}

static bool connects(struct clerk *clerk)
{
    struct connection *connection = &clerk->connection;
    connection->fault = FAULT_NONE;
    if (!connection->handle && seconds_now() >= clerk->resting_until) {
        connection->dialect->connect(connection, config.state);
        clerk->resting_until = connection->handle ? 0 : seconds_now() + REST_SECONDS;
    }
    return connection->handle != NULL;
}

/* Each task is kept or undone by itself. */
static void work_on_several(struct connection *connection, struct task *task, size_t count)
{
    for (; count--; task = STAILQ_NEXT(task, link)) {
        command(connection, "SAVEPOINT task");
        if (!task->work(task, connection))
            command(connection, "ROLLBACK TO task");
        command(connection, "RELEASE task");
    }
}

/* Leaves the problem() as it is. */
static void recover(struct connection *connection)
{
    char why[512];
    (void)snprintf(why, sizeof why, "%s", problem_text());
    if (connection->fault == FAULT_LOST) {
        connection->dialect->disconnect(connection);
    } else {
        connection->fault = FAULT_NONE;
        command(connection, "ROLLBACK");
    }
    problem("%s", why);
}

static enum fault transact(struct clerk *clerk, struct task *first, size_t count)
{
    struct connection *connection = &clerk->connection;
    if (!connects(clerk))
        return FAULT_LOST;
    command(connection, "BEGIN");
    if (count > 1)
        work_on_several(connection, first, count);
    bool commits = (count > 1 || first->work(first, connection)) && !connection->fault;
    command(connection, commits ? "COMMIT" : "ROLLBACK");
    enum fault fault = commits && connection->fault == FAULT_LOST ? FAULT_UNSURE : connection->fault;
    if (fault)
        recover(connection);
    else if (connection->wants_wipe && connection->dialect->wipe)
        connection->dialect->wipe(connection);
    connection->wants_wipe = false;
    return fault;
}

/* The operator hears of the first fault in a row, and of the end of the row. */
static void report(enum fault fault)
{
    pthread_mutex_lock(&office.lock);
    bool changes = office.is_failing != (fault != FAULT_NONE);
    office.is_failing = fault != FAULT_NONE;
    pthread_mutex_unlock(&office.lock);
    if (changes && fault)
        complain("the database failed: %s", problem_text());
    else if (changes)
        complain("the database works again");
}

/* After a fault each task is tried once more by itself, since the cause may be another task, or a connection
 * that had been closed long before. */
static void do_batch(struct clerk *clerk, struct tasks *batch, size_t count)
{
    enum fault fault = transact(clerk, STAILQ_FIRST(batch), count);
    for (struct task *task = STAILQ_FIRST(batch); task; task = STAILQ_NEXT(task, link)) {
        task->fault = fault && fault != FAULT_UNSURE ? transact(clerk, task, 1) : fault;
        report(task->fault);
    }
}

/* NULL if there is nothing to take. */
static struct tasks *choose_queue(void)
{
    bool has_heavy = !STAILQ_EMPTY(&office.heavy) && !office.has_heavy_out;
    if (has_heavy && (office.is_heavy_due || STAILQ_EMPTY(&office.light)))
        return &office.heavy;
    return STAILQ_EMPTY(&office.light) ? NULL : &office.light;
}

/* 0 once the database stops. */
static size_t take_batch(struct tasks *batch, size_t most)
{
    size_t count = 0;
    struct tasks *queue;
    pthread_mutex_lock(&office.lock);
    while (!(queue = choose_queue()) && !office.stopping)
        pthread_cond_wait(&office.has_work, &office.lock);
    office.is_heavy_due = queue != &office.heavy;
    office.has_heavy_out |= queue == &office.heavy;
    most = queue == &office.heavy ? 1 : most;
    for (; queue && count < most && !STAILQ_EMPTY(queue); count++) {
        struct task *task = STAILQ_FIRST(queue);
        STAILQ_REMOVE_HEAD(queue, link);
        STAILQ_INSERT_TAIL(batch, task, link);
    }
    pthread_mutex_unlock(&office.lock);
    return count;
}

/* Those that have queued up behind a database that is not there would each wait as long again. */
static void fail_waiting(struct tasks *batch)
{
    STAILQ_CONCAT(&office.light, &office.heavy);
    for (struct task *task = STAILQ_FIRST(&office.light); task; task = STAILQ_NEXT(task, link))
        task->fault = FAULT_LOST;
    STAILQ_CONCAT(batch, &office.light);
}

static void *do_tasks(void *context)
{
    struct clerk *clerk = context;
    struct tasks batch = STAILQ_HEAD_INITIALIZER(batch);
    for (size_t count; (count = take_batch(&batch, clerk->connection.dialect->batch));) {
        do_batch(clerk, &batch, count);
        pthread_mutex_lock(&office.lock);
        office.has_heavy_out &= STAILQ_FIRST(&batch)->weight < HEAVY_BYTES;
        if (STAILQ_FIRST(&batch)->fault == FAULT_LOST)
            fail_waiting(&batch);
        STAILQ_CONCAT(&office.finished, &batch);
        pthread_mutex_unlock(&office.lock);
        doorbell_ring(&office.doorbell);
    }
    return NULL;
}

/* ---- The loop's side ---- */

void database_submit(struct task *task)
{
    office.out++;
    pthread_mutex_lock(&office.lock);
    struct tasks *queue = task->weight < HEAVY_BYTES ? &office.light : &office.heavy;
    STAILQ_INSERT_TAIL(queue, task, link);
    pthread_mutex_unlock(&office.lock);
    pthread_cond_signal(&office.has_work);
}

bool database_is_up(void)
{
    pthread_mutex_lock(&office.lock);
    bool is_up = !office.is_failing;
    pthread_mutex_unlock(&office.lock);
    return is_up;
}

static void on_doorbell(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    doorbell_quiet(&office.doorbell);
    pthread_mutex_lock(&office.lock);
    struct task *task = STAILQ_FIRST(&office.finished);
    STAILQ_INIT(&office.finished);
    pthread_mutex_unlock(&office.lock);
    for (struct task *next; task; task = next) {
        next = STAILQ_NEXT(task, link);
        office.out--;
        task->done(task);
    }
}

static const struct dialect *choose_dialect(void)
{
    isolet_bytes address = bytes_from(config.state);
    if (bytes_start_with(address, LITERAL("postgresql://")) ||
        bytes_start_with(address, LITERAL("postgres://")))
        return &postgres_dialect;
    return strstr(address.data, "://") ? NULL : &sqlite_dialect;
}

bool database_start(struct task *first)
{
    const struct dialect *dialect = choose_dialect();
    if (!dialect)
        return problem("--state needs the path of a file, or a URL that starts with postgresql://");
    office.clerks = allocate_zeroed(dialect->connections, sizeof *office.clerks);
    for (size_t i = 0; i < dialect->connections; i++)
        office.clerks[i].connection.dialect = dialect;
    int error = doorbell_open(&office.doorbell) ? 0 : errno;
    office.collector = event_new(config.base, office.doorbell.heard, EV_READ | EV_PERSIST, on_doorbell, NULL);
    event_add(office.collector, NULL);
    bool works = transact(office.clerks, first, 1) == FAULT_NONE ||
                 problem("cannot use %s: %s",
                         dialect->is_shared || !config.state ? "the database" : config.state, problem_text());
    while (works && !error && office.count < dialect->connections) {
        error =
            pthread_create(&office.clerks[office.count].thread, NULL, do_tasks, &office.clerks[office.count]);
        office.count += !error;
    }
    return works && (!error || problem("cannot start the database's threads: %s", strerror(error)));
}

void database_stop(void)
{
    if (!office.clerks)
        return;
    while (office.out)
        event_base_loop(config.base, EVLOOP_ONCE);
    pthread_mutex_lock(&office.lock);
    office.stopping = true;
    pthread_mutex_unlock(&office.lock);
    pthread_cond_broadcast(&office.has_work);
    while (office.count)
        pthread_join(office.clerks[--office.count].thread, NULL);
    const struct dialect *dialect = office.clerks->connection.dialect;
    for (size_t i = 0; i < dialect->connections; i++)
        if (office.clerks[i].connection.handle)
            dialect->disconnect(&office.clerks[i].connection);
    free(office.clerks);
    event_free(office.collector);
    doorbell_close(&office.doorbell);
}
