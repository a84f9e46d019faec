/* What the service needs of a kind of database. The statements themselves are the same for every kind. */
#pragma once

#include "base/base.h"

enum fault {
    FAULT_NONE,
    FAULT_FULL,    /* of its disk */
    FAULT_LOST,    /* it cannot be reached */
    FAULT_REFUSED, /* for any other reason */
    FAULT_UNSURE,  /* it was lost during a commit, which may have gone through */
};

struct sql_value {
    enum { SQL_NUMBER, SQL_TEXT, SQL_BLOB } type;
    int64_t number;
    isolet_bytes bytes;
};

enum { SQL_VALUES_MAX = 20 };

struct connection {
    const struct dialect *dialect;
    void *handle;     /* the dialect's; NULL while there is no connection */
    enum fault fault; /* it comes with a problem() */
    bool wants_wipe;  /* a task sets it, to have no trace of deleted rows left after this transaction */
};

struct dialect {
    size_t connections;
    size_t batch;           /* the most tasks in one transaction */
    bool is_shared;         /* with other replicas */
    const char *take_lock;  /* a statement: no two transactions that have run it go on at once */
    const char *make_clock; /* a statement that gives a new database the function isolet_now */

    void (*connect)(struct connection *connection, const char *address);
    void (*disconnect)(struct connection *connection);
    /* These two return whether there is a row. */
    bool (*start)(struct connection *connection, const char *sql, const struct sql_value *values,
                  size_t count);
    bool (*next)(struct connection *connection);
    int64_t (*number)(struct connection *connection, int column);
    isolet_bytes (*bytes)(struct connection *connection, int column);
    /* Called between transactions, to wipe what is left of deleted rows; or NULL. */
    void (*wipe)(struct connection *connection);
};

/* Its address is a path, or NULL for a database in memory. */
extern const struct dialect sqlite_dialect;

/* Its address is a URL. */
extern const struct dialect postgres_dialect;
