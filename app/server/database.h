/* The database: SQLite or PostgreSQL, behind threads of its own. There is one in a process. Without --state
 * it is SQLite in memory. */
#pragma once

#include "server/sql.h"

#include <sys/queue.h>

/* ---- Tasks ---- */

struct task {
    /* On a thread of the database, in a transaction. Returns whether to commit. It may be called again after
     * a fault, so it must change nothing outside the database that it does not first set anew. */
    bool (*work)(struct task *task, struct connection *connection);
    /* Then on the loop. What was committed is on the disk by now. */
    void (*done)(struct task *task);
    uint64_t weight; /* the bytes that it is known to hash or write */
    enum fault fault;
    STAILQ_ENTRY(task) link;
};

/* Connects, and does the `work` of `first`. Returns false after a problem. */
bool database_start(struct task *first);

void database_submit(struct task *task);

/* Runs the loop until every task is done, and disconnects. */
void database_stop(void);

/* Whether its latest task went through. */
bool database_is_up(void);

/* ---- Statements, for a task's `work`. After a fault they do nothing, and give no rows ---- */

#define NUMBER(value) {.type = SQL_NUMBER, .number = (int64_t)(value)}
#define TEXT(value) {.type = SQL_TEXT, .bytes = isolet_text(value)}
#define BLOB(value) {.type = SQL_BLOB, .bytes = (value)}

/* `sql` is a constant, with $1, $2 and so on for the values. isolet_now() in it gives the database's time in
 * milliseconds. Returns whether there is a first row. */
#define QUERY(connection, sql, ...)                                                                          \
    query(connection, sql, (const struct sql_value[]){__VA_ARGS__},                                          \
          sizeof((const struct sql_value[]){__VA_ARGS__}) / sizeof(struct sql_value))

bool query(struct connection *connection, const char *sql, const struct sql_value *values, size_t count);
bool next_row(struct connection *connection);
int64_t column_number(struct connection *connection, int column);

/* Lent until the next row or statement. */
isolet_bytes column_bytes(struct connection *connection, int column);

/* Copies as much as fits, and a NUL. */
void column_text(struct connection *connection, int column, char *out, size_t room);
