/* SQLite. One connection writes the file through a write-ahead log, which reaches the disk at each commit.
 * That takes about as long for many tasks as for one, so those that are waiting share a transaction. */
#include "common/support.h"
#include "server/sql.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

struct sqlite {
    sqlite3 *database;
    int lock; /* a descriptor of the file, or -1 */
    struct prepared *prepared;
    size_t prepared_count;
    sqlite3_stmt *current;
};

static bool succeeds(struct connection *connection, int code)
{
    const struct sqlite *self = connection->handle;
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return true;
    /* A file at its size limit or its owner's quota fails in this way too. */
    bool is_full = code == SQLITE_FULL || sqlite3_extended_errcode(self->database) == SQLITE_IOERR_WRITE;
    connection->fault = is_full ? FAULT_FULL : FAULT_REFUSED;
    return problem("%s", sqlite3_errmsg(self->database));
}

/* ---- Connecting ---- */

static void read_clock(sqlite3_context *context, int count UNUSED, sqlite3_value **values UNUSED)
{
    sqlite3_result_int64(context, time_read(CLOCK_REALTIME) / MILLISECOND);
}

static void disconnect(struct connection *connection)
{
    struct sqlite *self = connection->handle;
    for (size_t i = 0; i < self->prepared_count; i++)
        sqlite3_finalize(self->prepared[i].statement);
    sqlite3_close(self->database);
    if (self->lock >= 0)
        close(self->lock);
    free(self->prepared);
    free(self);
    connection->handle = NULL;
}

/* Makes the file for its owner alone, and keeps other services off it. Other programs may still read it. */
static bool lock_file(struct sqlite *self, const char *path)
{
    self->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (self->lock < 0)
        return problem("%s", strerror(errno));
    return flock(self->lock, LOCK_EX | LOCK_NB) == 0 ||
           problem("%s", errno == EWOULDBLOCK ? "another service is using it; replicas need PostgreSQL"
                                              : strerror(errno));
}

static bool open_database(struct connection *connection, const char *path)
{
    static const char shared[] =
        "PRAGMA busy_timeout = 1000; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY";
    static const char in_memory[] = "PRAGMA auto_vacuum = FULL";
    static const char on_disk[] =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
        "PRAGMA journal_size_limit = 16777216";
    struct sqlite *self = connection->handle;
    char *real = path ? realpath(path, NULL) : NULL; /* so that no name has a special meaning */
    int code =
        sqlite3_open_v2(path ? real ?: path : ":memory:", &self->database, SQLITE_OPEN_READWRITE, NULL);
    free(real);
    return succeeds(connection, code) &&
           succeeds(connection, sqlite3_exec(self->database, shared, NULL, NULL, NULL)) &&
           succeeds(connection, sqlite3_exec(self->database, path ? on_disk : in_memory, NULL, NULL, NULL)) &&
           succeeds(connection, sqlite3_create_function(self->database, "isolet_now", 0, SQLITE_UTF8, NULL,
                                                        read_clock, NULL, NULL));
}

static void connect_to(struct connection *connection, const char *path)
{
    struct sqlite *self = connection->handle = allocate(sizeof *self);
    *self = (struct sqlite){.lock = -1};
    if ((!path || lock_file(self, path)) && open_database(connection, path))
        return;
    connection->fault = FAULT_LOST;
    disconnect(connection);
}

/* ---- Statements ---- */

static sqlite3_stmt *prepare(struct connection *connection, const char *sql)
{
    struct sqlite *self = connection->handle;
    for (size_t i = 0; i < self->prepared_count; i++)
        if (self->prepared[i].sql == sql)
            return self->prepared[i].statement;
    sqlite3_stmt *statement = NULL;
    if (!succeeds(connection, sqlite3_prepare_v2(self->database, sql, -1, &statement, NULL)))
        return NULL;
    self->prepared = reallocate(self->prepared, (self->prepared_count + 1) * sizeof *self->prepared);
    self->prepared[self->prepared_count++] = (struct prepared){sql, statement};
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int place, const struct sql_value *value)
{
    const isolet_bytes *bytes = &value->bytes;
    if (value->type == SQL_NUMBER)
        return sqlite3_bind_int64(statement, place, value->number);
    if (value->type == SQL_TEXT)
        return sqlite3_bind_text64(statement, place, bytes->data, bytes->size, SQLITE_STATIC, SQLITE_UTF8);
    return sqlite3_bind_blob64(statement, place, bytes->data, bytes->size, SQLITE_STATIC);
}

static bool next(struct connection *connection)
{
    const struct sqlite *self = connection->handle;
    int code = sqlite3_step(self->current);
    return succeeds(connection, code) && code == SQLITE_ROW;
}

/* To SQLite, $2 is a name, and its place is where it first comes in the statement. */
static bool start(struct connection *connection, const char *sql, const struct sql_value *values,
                  size_t count)
{
    struct sqlite *self = connection->handle;
    sqlite3_reset(self->current);
    self->current = prepare(connection, sql);
    if (!self->current)
        return false;
    for (int place = 1; place <= (int)count; place++) {
        long number = strtol(sqlite3_bind_parameter_name(self->current, place) + 1, NULL, 10);
        if (!succeeds(connection, bind_value(self->current, place, &values[number - 1])))
            return false;
    }
    return next(connection);
}

static int64_t number(struct connection *connection, int column)
{
    const struct sqlite *self = connection->handle;
    return sqlite3_column_int64(self->current, column);
}

static isolet_bytes bytes(struct connection *connection, int column)
{
    const struct sqlite *self = connection->handle;
    const char *data = sqlite3_column_blob(self->current, column);
    return data ? (isolet_bytes){data, (size_t)sqlite3_column_bytes(self->current, column)} : LITERAL("");
}

/* The log holds earlier forms of the pages. If a reader such as a backup is in the way, it does not wait. */
static void wipe(struct connection *connection)
{
    const struct sqlite *self = connection->handle;
    sqlite3_busy_timeout(self->database, 0);
    sqlite3_wal_checkpoint_v2(self->database, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(self->database, 1000);
}

const struct dialect sqlite_dialect = {
    .connections = 1,
    .batch = 64,
    .take_lock = "SELECT 1",
    .make_clock = "SELECT 1",
    .connect = connect_to,
    .disconnect = disconnect,
    .start = start,
    .next = next,
    .number = number,
    .bytes = bytes,
    .wipe = wipe,
};
