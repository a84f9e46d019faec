/* The statements on one record. Other replicas may change it between any two of them, so each that writes
 * names the version or the claim that it relies on. A transaction takes a key's record before an entry's. */
#include "server/records.h"

#include "common/support.h"

#include <stdlib.h>

/* A claim lapses five seconds after it was last renewed. */
#define LEASE "isolet_now() + 5000"

enum { ROW_MAX = 4 << 20 }; /* bytes of a part */

/* ---- Claims ---- */

static bool renew(struct connection *connection, const char *id, int64_t holder, bool acts)
{
    return !*id ||
           QUERY(connection,
                 "UPDATE isolet_records SET held_until = " LEASE ", used = isolet_now(), acted = acted | $3 "
                 "WHERE id = $1 AND holder = $2 RETURNING 1",
                 TEXT(id), NUMBER(holder), NUMBER(acts));
}

bool claims_renew(struct connection *connection, const struct claims *claims, bool acts)
{
    return renew(connection, claims->key.text, claims->holder, acts) &&
           renew(connection, claims->entry.text, claims->holder, acts);
}

static void release(struct connection *connection, const char *id, int64_t holder, bool acted)
{
    if (*id)
        QUERY(
            connection,
            "UPDATE isolet_records SET holder = 0, held_until = 0, acted = $3 WHERE id = $1 AND holder = $2",
            TEXT(id), NUMBER(holder), NUMBER(acted));
}

void claims_release(struct connection *connection, const struct claims *claims, bool key_acted,
                    bool entry_acted)
{
    if (key_acted)
        release(connection, claims->key.text, claims->holder, true);
    else if (*claims->key.text)
        QUERY(connection, "DELETE FROM isolet_records WHERE id = $1 AND holder = $2", TEXT(claims->key.text),
              NUMBER(claims->holder));
    release(connection, claims->entry.text, claims->holder, entry_acted);
}

/* ---- Sessions and runs ---- */

#define SELECT_RECORDS                                                                                       \
    "SELECT id, run, image, digest, version, state_size, first_size, options_size, reply_size, "             \
    "kind = 'session', waiting, portable, held_until >= isolet_now(), acted FROM isolet_records WHERE "      \
    "tenant = $1 AND "

static struct record read_record(struct connection *connection)
{
    struct record record = {.version = column_number(connection, 4),
                            .state_size = (uint64_t)column_number(connection, 5),
                            .first_size = (uint64_t)column_number(connection, 6),
                            .options_size = (uint64_t)column_number(connection, 7),
                            .reply_size = (uint64_t)column_number(connection, 8),
                            .is_session = column_number(connection, 9),
                            .is_waiting = column_number(connection, 10),
                            .is_portable = column_number(connection, 11),
                            .is_claimed = column_number(connection, 12),
                            .has_acted = column_number(connection, 13)};
    record.id = id_from(column_bytes(connection, 0));
    record.run = id_from(column_bytes(connection, 1));
    column_text(connection, 2, record.image.text, sizeof record.image.text);
    column_text(connection, 3, record.answers.text, sizeof record.answers.text);
    return record;
}

bool record_find(struct connection *connection, const struct tenant *tenant, enum id_kind kind,
                 const struct id *id, struct record *out)
{
    const char *sql = kind == ID_RUN ? SELECT_RECORDS "run = $2 AND run <> ''"
                                     : SELECT_RECORDS "id = $2 AND kind = 'session'";
    bool found = QUERY(connection, sql, TEXT(tenant->name), TEXT(id->text));
    *out = found ? read_record(connection) : (struct record){0};
    return found;
}

struct session_outline record_outline(const struct record *record)
{
    return (struct session_outline){record->id.text, record->image.text,
                                    record->is_waiting ? record->run.text : NULL, record->is_portable};
}

void records_list(struct connection *connection, const struct policy *policy, struct evbuffer *out)
{
    put_text(out, "{\"sessions\":[");
    bool found =
        QUERY(connection, SELECT_RECORDS "size > 0 AND kind = 'session' ORDER BY used", TEXT(policy->name));
    while (found) {
        struct record record = read_record(connection);
        session_put_outline(out, policy, record_outline(&record));
        found = next_row(connection);
        put_text(out, found ? "," : "");
    }
    put_text(out, "]}\n");
}

/* The note of having acted is kept only while a run waits: it is that run's answers which are in doubt. */
bool record_claim(struct connection *connection, const struct record *record, int64_t holder, bool steals)
{
    return QUERY(connection,
                 "UPDATE isolet_records SET holder = $2, held_until = " LEASE
                 ", used = isolet_now(), acted = acted & waiting "
                 "WHERE id = $1 AND version = $3 AND run = $4 AND ($6 = 1 OR (acted = $5 AND held_until < "
                 "isolet_now())) RETURNING 1",
                 TEXT(record->id.text), NUMBER(holder), NUMBER(record->version), TEXT(record->run.text),
                 NUMBER(record->has_acted), NUMBER(steals));
}

void record_touch(struct connection *connection, const struct id *id)
{
    QUERY(connection, "UPDATE isolet_records SET used = isolet_now() WHERE id = $1", TEXT(id->text));
}

void record_add(struct connection *connection, const struct tenant *tenant, const struct id *id,
                bool is_session, int64_t holder)
{
    QUERY(connection, "INSERT INTO isolet_records (id, tenant, kind, holder) VALUES ($1, $2, $3, $4)",
          TEXT(id->text), TEXT(tenant->name), TEXT(is_session ? "session" : "run"), NUMBER(holder));
}

struct holdings record_holdings(const struct record *record)
{
    return (struct holdings){record->is_session, record->is_waiting, record->is_session || record->is_waiting,
                             (int64_t)(record->state_size + record->options_size + record->reply_size)};
}

bool record_write(struct connection *connection, const struct record *record, int64_t holder)
{
    return QUERY(
        connection,
        "UPDATE isolet_records SET holder = 0, held_until = 0, acted = 0, used = isolet_now(), run = $3, "
        "image = $4, "
        "digest = $5, version = $6, state_size = $7, first_size = $8, options_size = $9, reply_size = $10, "
        "size = $11, waiting = $12, portable = $13 WHERE id = $1 AND holder = $2 RETURNING 1",
        TEXT(record->id.text), NUMBER(holder), TEXT(record->run.text), TEXT(record->image.text),
        TEXT(record->answers.text), NUMBER(record->version), NUMBER(record->state_size),
        NUMBER(record->first_size), NUMBER(record->options_size), NUMBER(record->reply_size),
        NUMBER(record_holdings(record).bytes), NUMBER(record->is_waiting), NUMBER(record->is_portable));
}

void record_delete(struct connection *connection, const struct id *id)
{
    QUERY(connection, "DELETE FROM isolet_records WHERE id = $1", TEXT(id->text));
    QUERY(connection,
          "DELETE FROM isolet_parts WHERE record IN (SELECT id FROM isolet_records WHERE parent = $1 AND "
          "parent <> '')",
          TEXT(id->text));
    QUERY(connection,
          "UPDATE isolet_records SET reply_size = 0, parent = '' WHERE parent = $1 AND parent <> ''",
          TEXT(id->text));
}

/* ---- Requests with an Idempotency-Key ---- */

bool key_find(struct connection *connection, const struct digest_text *key, struct earlier *out)
{
    if (!QUERY(connection,
               "SELECT digest, status, reply_size, status = 0 AND held_until >= isolet_now(), acted <> 0 "
               "FROM isolet_records WHERE id = $1",
               TEXT(key->text)))
        return false;
    column_text(connection, 0, out->request.text, sizeof out->request.text);
    out->status = (int)column_number(connection, 1);
    out->reply_size = (uint64_t)column_number(connection, 2);
    out->is_claimed = column_number(connection, 3);
    out->has_acted = column_number(connection, 4);
    return true;
}

bool key_claim(struct connection *connection, const struct tenant *tenant, const struct claims *claims,
               const struct digest_text *request, struct earlier *earlier)
{
    if (QUERY(connection,
              "INSERT INTO isolet_records AS earlier (id, tenant, kind, digest, holder, held_until, used) "
              "VALUES ($1, $2, 'request', $3, $4, " LEASE ", isolet_now()) ON CONFLICT (id) DO UPDATE "
              "SET holder = $4, held_until = " LEASE ", used = isolet_now() WHERE earlier.digest = $3 AND "
              "earlier.status = 0 AND earlier.acted = 0 AND earlier.held_until < isolet_now() RETURNING 1",
              TEXT(claims->key.text), TEXT(tenant->name), TEXT(request->text), NUMBER(claims->holder)))
        return true;
    *earlier = (struct earlier){.request = *request, .is_claimed = true};
    if (key_find(connection, &claims->key, earlier)) /* its claim may have ended just now */
        earlier->is_claimed |= !earlier->status && !earlier->has_acted;
    return false;
}

bool key_write(struct connection *connection, const struct claims *claims, int status, isolet_bytes reply,
               const struct id *parent)
{
    if (!QUERY(connection,
               "UPDATE isolet_records SET holder = 0, held_until = 0, used = isolet_now(), status = $3, "
               "reply_size = $4, parent = $5 WHERE id = $1 AND holder = $2 RETURNING 1",
               TEXT(claims->key.text), NUMBER(claims->holder), NUMBER(status), NUMBER(reply.size),
               TEXT(parent->text)))
        return false;
    part_write(connection, claims->key.text, PART_REPLY, 0, reply);
    return true;
}

bool key_revoke(struct connection *connection, const struct digest_text *key)
{
    return QUERY(connection,
                 "UPDATE isolet_records SET holder = 0, held_until = 0 WHERE id = $1 AND held_until >= "
                 "isolet_now() RETURNING 1",
                 TEXT(key->text));
}

#define KEYS "isolet_records WHERE tenant = $1 AND kind = 'request'"
#define PAST_ROOM                                                                                            \
    "(SELECT id FROM (SELECT id, sum(reply_size) OVER (ORDER BY used DESC, id) AS total FROM " KEYS          \
    " AND reply_size > 0) AS kept WHERE total > $2)"

bool key_is_outnumbered(struct connection *connection, const struct tenant *tenant,
                        const struct digest_text *key, double seconds, uint64_t keys)
{
    return QUERY(connection,
                 "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM isolet_records WHERE id = $2) AND "
                 "(SELECT count(*) FROM " KEYS " AND used >= isolet_now() - $3) >= $4",
                 TEXT(tenant->name), TEXT(key->text), NUMBER(seconds * 1000), NUMBER(keys));
}

void keys_prune(struct connection *connection, const char *tenant, uint64_t keys, uint64_t bytes)
{
    QUERY(connection,
          "DELETE FROM " KEYS " AND held_until < isolet_now() AND used < "
          "(SELECT used FROM " KEYS " ORDER BY used DESC LIMIT 1 OFFSET $2)",
          TEXT(tenant), NUMBER(keys - 1));
    QUERY(connection, "DELETE FROM isolet_parts WHERE record IN " PAST_ROOM, TEXT(tenant), NUMBER(bytes));
    QUERY(connection,
          "UPDATE isolet_records SET reply_size = 0 WHERE id IN " PAST_ROOM
          " AND NOT EXISTS (SELECT 1 FROM isolet_parts WHERE record = id)",
          TEXT(tenant), NUMBER(bytes));
}

/* ---- Parts ---- */

void part_write(struct connection *connection, const char *id, const char *part, uint64_t place,
                isolet_bytes bytes)
{
    if (place == 0)
        QUERY(connection, "DELETE FROM isolet_parts WHERE record = $1 AND part = $2", TEXT(id), TEXT(part));
    for (size_t at = 0; at < bytes.size; at += ROW_MAX) {
        isolet_bytes row = {bytes.data + at, size_min(bytes.size - at, ROW_MAX)};
        QUERY(connection, "INSERT INTO isolet_parts VALUES ($1, $2, $3, $4)", TEXT(id), TEXT(part),
              NUMBER(place + at), BLOB(row));
    }
}

/* One statement sees one moment, so the rows are those of this version. */
isolet_buffer part_read(struct connection *connection, const char *id, int64_t version, const char *part,
                        uint64_t size)
{
    char *data = size < PTRDIFF_MAX ? malloc(size + 1) : NULL;
    uint64_t filled = 0;
    bool found = data && QUERY(connection,
                               "SELECT bytes FROM isolet_parts JOIN isolet_records ON id = record "
                               "WHERE record = $1 AND version = $2 AND part = $3 ORDER BY place",
                               TEXT(id), NUMBER(version), TEXT(part));
    for (; found; found = next_row(connection)) {
        isolet_bytes row = column_bytes(connection, 0);
        if (filled + row.size <= size)
            memcpy(data + filled, row.data, row.size);
        filled += row.size;
    }
    if (filled == size && size)
        return (isolet_buffer){data, size};
    free(data);
    return (isolet_buffer){0};
}
