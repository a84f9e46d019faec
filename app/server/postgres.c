/* PostgreSQL. libpq is loaded only when it is needed, since it brings a dozen other libraries along. */
#include "common/support.h"
#include "server/sql.h"

#include <dlfcn.h>
#include <errno.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdlib.h>

/* ---- libpq ---- */

#define LIBRARY "libpq.so.5"
// clang-format off
#define FUNCTIONS(X)                                                                                         \
    X(PQconnectdbParams) X(PQstatus) X(PQerrorMessage) X(PQfinish) X(PQsetnonblocking)                       \
    X(PQsetNoticeProcessor) X(PQconninfoParse) X(PQconninfoFree) X(PQsendQueryParams) X(PQflush)             \
    X(PQsocket) X(PQconsumeInput) X(PQisBusy) X(PQgetResult) X(PQresultStatus) X(PQresultErrorField)         \
    X(PQntuples) X(PQgetvalue) X(PQgetlength) X(PQclear)
// clang-format on

#define DECLARE(name) __typeof__(name) *(name);
static struct {
    FUNCTIONS(DECLARE)
    void *library;
} pq;

/* The first connection is made before there are threads. */
static bool load_library(void)
{
    pq.library = dlopen(LIBRARY, RTLD_NOW);
    if (!pq.library)
        return problem("it needs " LIBRARY ", which Debian has in libpq5: %s", dlerror());
#define LOAD(name) pq.name = (__typeof__(name) *)dlsym(pq.library, #name);
    FUNCTIONS(LOAD)
    return true;
}

/* ---- Statements ---- */

enum {
    SILENCE_MILLISECONDS = 10000, /* after which the server counts as lost */
    BINARY = 1,
    TYPE_BYTEA = 17,
    TYPE_BIGINT = 20,
    TYPE_TEXT = 25,
};

struct postgres {
    PGconn *server;
    PGresult *result;
    int row;
};

static bool lose(struct connection *connection, const char *why)
{
    connection->fault = FAULT_LOST;
    return problem("%.*s", (int)strcspn(why, "\n"), why);
}

static bool await_result(struct connection *connection)
{
    PGconn *server = ((struct postgres *)connection->handle)->server;
    for (;;) {
        int unsent = pq.PQflush(server);
        if (!unsent && !pq.PQisBusy(server))
            return true;
        struct pollfd wanted = {.fd = pq.PQsocket(server),
                                .events = (short)(POLLIN | (unsent ? POLLOUT : 0))};
        if (unsent >= 0 && wanted.fd >= 0 && poll(&wanted, 1, SILENCE_MILLISECONDS) == 0)
            return lose(connection, "the server has not answered for ten seconds");
        if (unsent < 0 || !pq.PQconsumeInput(server))
            return lose(connection, pq.PQerrorMessage(server));
    }
}

/* A server that has become a standby counts as lost, so that the next connection looks for the primary. */
static bool check_result(struct connection *connection, const PGresult *result)
{
    PGconn *server = ((struct postgres *)connection->handle)->server;
    ExecStatusType status = pq.PQresultStatus(result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK)
        return true;
    const char *state = pq.PQresultErrorField(result, PG_DIAG_SQLSTATE) ?: "";
    lose(connection, pq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: pq.PQerrorMessage(server));
    if (pq.PQstatus(server) == CONNECTION_OK && *state && strcmp(state, "25006") != 0)
        connection->fault = strcmp(state, "53100") == 0 ? FAULT_FULL : FAULT_REFUSED;
    return false;
}

static bool send_query(PGconn *server, const char *sql, const struct sql_value *values, size_t count)
{
    static const Oid type_of[] = {
        [SQL_NUMBER] = TYPE_BIGINT, [SQL_TEXT] = TYPE_TEXT, [SQL_BLOB] = TYPE_BYTEA};
    Oid types[SQL_VALUES_MAX];
    const char *data[SQL_VALUES_MAX];
    int sizes[SQL_VALUES_MAX];
    int formats[SQL_VALUES_MAX];
    uint64_t numbers[SQL_VALUES_MAX]; /* big-endian */
    for (size_t i = 0; i < count; i++) {
        bool is_number = values[i].type == SQL_NUMBER;
        numbers[i] = __builtin_bswap64((uint64_t)values[i].number);
        types[i] = type_of[values[i].type];
        data[i] = is_number ? (const char *)&numbers[i] : values[i].bytes.data;
        sizes[i] = (int)(is_number ? sizeof *numbers : values[i].bytes.size);
        formats[i] = BINARY;
    }
    return pq.PQsendQueryParams(server, sql, (int)count, types, data, sizes, formats, BINARY);
}

static bool next(struct connection *connection)
{
    struct postgres *self = connection->handle;
    return ++self->row < pq.PQntuples(self->result);
}

static bool start(struct connection *connection, const char *sql, const struct sql_value *values,
                  size_t count)
{
    struct postgres *self = connection->handle;
    pq.PQclear(self->result);
    self->result = NULL;
    self->row = -1;
    if (!send_query(self->server, sql, values, count))
        return lose(connection, pq.PQerrorMessage(self->server));
    while (await_result(connection)) {
        PGresult *result = pq.PQgetResult(self->server);
        if (!result)
            break;
        pq.PQclear(self->result);
        self->result = result;
    }
    return !connection->fault && check_result(connection, self->result) && next(connection);
}

static isolet_bytes bytes(struct connection *connection, int column)
{
    const struct postgres *self = connection->handle;
    return (isolet_bytes){pq.PQgetvalue(self->result, self->row, column),
                          (size_t)pq.PQgetlength(self->result, self->row, column)};
}

static int64_t number(struct connection *connection, int column)
{
    uint64_t value = 0;
    isolet_bytes digits = bytes(connection, column);
    for (size_t i = 0; i < digits.size; i++)
        value = value << 8 | (uint8_t)digits.data[i];
    return (int64_t)value;
}

/* ---- Connecting ---- */

static void disconnect(struct connection *connection)
{
    struct postgres *self = connection->handle;
    pq.PQclear(self->result);
    pq.PQfinish(self->server);
    free(self);
    connection->handle = NULL;
}

static void ignore_notice(void *context UNUSED, const char *message UNUSED)
{
}

/* libpq's own message would repeat the URL, with any password. */
static bool is_valid(const char *url)
{
    PQconninfoOption *parts = pq.PQconninfoParse(url, NULL);
    pq.PQconninfoFree(parts);
    return parts || problem("its URL is not valid");
}

static void connect_to(struct connection *connection, const char *url)
{
    /* A replica that hangs must not keep its locks, and a commit must be on the disk. */
    static const char settings[] = "SELECT set_config('idle_in_transaction_session_timeout', '10s', false), "
                                   "set_config('default_transaction_isolation', 'read committed', false), "
                                   "set_config('synchronous_commit', "
                                   "replace(current_setting('synchronous_commit'), 'off', 'on'), false)";
    if (!(pq.library || load_library()) || !is_valid(url)) {
        connection->fault = FAULT_LOST;
        return;
    }
    /* The URL comes last, so that it can set the others. */
    const char *const names[] = {"connect_timeout", "fallback_application_name", "target_session_attrs",
                                 "dbname", NULL};
    const char *const values[] = {"3", "isolet", "read-write", url, NULL};
    struct postgres *self = connection->handle = allocate(sizeof *self);
    *self = (struct postgres){.server = must(pq.PQconnectdbParams(names, values, true))};
    pq.PQsetNoticeProcessor(self->server, ignore_notice, NULL);
    if (pq.PQstatus(self->server) != CONNECTION_OK || pq.PQsetnonblocking(self->server, true) != 0)
        lose(connection, pq.PQerrorMessage(self->server));
    else
        start(connection, settings, NULL, 0);
    if (connection->fault)
        disconnect(connection);
}

const struct dialect postgres_dialect = {
    .connections = 4,
    .batch = 1, /* the server shares its writes to the disk by itself */
    .is_shared = true,
    .take_lock = "SELECT pg_advisory_xact_lock(hashtext('isolet ' || current_schema()))",
    .make_clock = "CREATE OR REPLACE FUNCTION isolet_now() RETURNS BIGINT LANGUAGE SQL STABLE AS "
                  "'SELECT CAST(date_part(''epoch'', statement_timestamp()) * 1000 AS BIGINT)'",
    .connect = connect_to,
    .disconnect = disconnect,
    .start = start,
    .next = next,
    .number = number,
    .bytes = bytes,
};
