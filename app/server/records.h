/* The statements on one record of the database, which ledger.c describes. They are for a task's `work`. */
#pragma once

#include "server/database.h"
#include "server/store.h"

/* A SHA-256 in hexadecimal, or empty. */
struct digest_text {
    char text[65];
};

/* ---- Claims. A request that is to change a record first claims it, for a few seconds at a time ---- */

/* One request's claims. */
struct claims {
    int64_t holder;         /* random, and above 0 */
    struct digest_text key; /* the id of its key's record, or empty */
    struct id entry;        /* that of its session's or run's, or empty */
};

/* Whether it still has them all. With `acts`, they note that something outside may now be changed. */
bool claims_renew(struct connection *connection, const struct claims *claims, bool acts);

/* Gives them up, and leaves the records as they were but for those notes. */
void claims_release(struct connection *connection, const struct claims *claims, bool key_acted,
                    bool entry_acted);

/* ---- Sessions and runs ---- */

struct record {
    struct id id;  /* the session's, or else the run's */
    struct id run; /* its latest, or empty */
    struct image_name image;
    struct digest_text answers; /* of the body that the reply is for */
    int64_t version;            /* new with each change of the state */
    uint64_t state_size, first_size, options_size, reply_size;
    bool is_session, is_waiting, is_portable;
    bool is_claimed, has_acted;
};

bool record_find(struct connection *connection, const struct tenant *tenant, enum id_kind kind,
                 const struct id *id, struct record *out);

/* Appends the body of GET /v1/sessions. */
void records_list(struct connection *connection, const struct policy *policy, struct evbuffer *out);

/* Fails if it has changed since it was found, or if another has a claim that this one may not `steal`. */
bool record_claim(struct connection *connection, const struct record *record, int64_t holder, bool steals);

/* Puts off its expiry. */
void record_touch(struct connection *connection, const struct id *id);

void record_add(struct connection *connection, const struct tenant *tenant, const struct id *id,
                bool is_session, int64_t holder);

/* Writes it and ends the claim; or fails if the claim is gone. */
bool record_write(struct connection *connection, const struct record *record, int64_t holder);

/* Its parts go too, and the replies that keys have kept of it. */
void record_delete(struct connection *connection, const struct id *id);

struct session_outline record_outline(const struct record *record);
struct holdings record_holdings(const struct record *record);

/* ---- Requests with an Idempotency-Key ---- */

/* What an earlier request with the same key has left. */
struct earlier {
    struct digest_text request;
    int status; /* of its reply, or 0 if it has none */
    uint64_t reply_size;
    bool is_claimed, has_acted;
};

bool key_find(struct connection *connection, const struct digest_text *key, struct earlier *out);

/* Succeeds if the key is new, or if the same request was given up before it could act. */
bool key_claim(struct connection *connection, const struct tenant *tenant, const struct claims *claims,
               const struct digest_text *request, struct earlier *earlier);

/* Whether there is no record of the key, while the tenant has used at least `keys` others in these seconds.
 */
bool key_is_outnumbered(struct connection *connection, const struct tenant *tenant,
                        const struct digest_text *key, double seconds, uint64_t keys);

/* Keeps the reply and ends the claim; or fails if the claim is gone. `parent` is the entry that it tells of.
 */
bool key_write(struct connection *connection, const struct claims *claims, int status, isolet_bytes reply,
               const struct id *parent);

/* Takes the claim away from the request that has it, if one does. */
bool key_revoke(struct connection *connection, const struct digest_text *key);

/* Forgets all but the tenant's latest `keys`, and keeps only as many of their replies as fit in `bytes`. */
void keys_prune(struct connection *connection, const char *tenant, uint64_t keys, uint64_t bytes);

/* ---- Parts ---- */

#define PART_STATE "state"
#define PART_OPTIONS "options"
#define PART_REPLY "reply"

/* Writes the bytes at `place`, which is the part's size, or 0 to replace all of it. */
void part_write(struct connection *connection, const char *id, const char *part, uint64_t place,
                isolet_bytes bytes);

/* Gives `size` bytes to free, or none if the record no longer has this version and a part of that size. */
isolet_buffer part_read(struct connection *connection, const char *id, int64_t version, const char *part,
                        uint64_t size);
