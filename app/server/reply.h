/* The body and the status of a reply. */
#pragma once

#include <event2/buffer.h>
#include <isolet.h>

/* ---- Bodies ---- */

/* A worker seals a body that it has written. From then on it is only for the loop's thread. */
struct reply;

struct reply *reply_new(void);

/* Where to append, until the reply is sealed. Its contents may be taken away at any append. */
struct evbuffer *reply_text(struct reply *reply);

/* Empties the reply. From now on it stops keeping what is appended once it costs more than both `promised`
 * and memory_for_a_reply. */
void reply_restart(struct reply *reply, uint64_t promised);

/* False if it has stopped keeping. */
bool reply_is_whole(const struct reply *reply);

/* The bytes of memory that it takes, apart from its last piece. */
uint64_t reply_cost(const struct reply *reply);

/* The same with its last piece. */
uint64_t reply_memory(const struct reply *reply);

void reply_seal(struct reply *reply);

struct reply *reply_share(struct reply *reply);

/* Accepts NULL. */
void reply_release(struct reply *reply);

/* The bytes that a client gets. */
uint64_t reply_size(const struct reply *reply);

/* Whether it is worth giving up when memory is short. Accepts NULL. */
bool reply_is_large(const struct reply *reply);

/* Appends the piece at `*place`, which starts as 0, and moves that on. Returns whether another follows. */
bool reply_read(const struct reply *reply, size_t *place, struct evbuffer *out);

/* Appends all of it as Zstandard frames. */
void reply_pack(const struct reply *reply, struct evbuffer *out);

/* A sealed reply from those; NULL if they are damaged. */
struct reply *reply_unpack(isolet_bytes frames);

/* ---- Statuses ---- */

#define SOON "Retry-After: 1\r\n"

/* The name, the number, the code in an error's body, the reason phrase and the headers that go with it. They
 * are in the order of their numbers. */
#define STATUSES(X)                                                                                          \
    X(OK, 200, "", "OK", "")                                                                                 \
    X(CREATED, 201, "", "Created", "")                                                                       \
    X(NO_CONTENT, 204, "", "No Content", "")                                                                 \
    X(BAD_REQUEST, 400, "bad_request", "Bad Request", "")                                                    \
    X(UNAUTHORIZED, 401, "unauthorized", "Unauthorized", "WWW-Authenticate: Bearer\r\n")                     \
    X(FORBIDDEN, 403, "forbidden", "Forbidden", "")                                                          \
    X(NOT_FOUND, 404, "not_found", "Not Found", "")                                                          \
    X(WRONG_METHOD, 405, "method_not_allowed", "Method Not Allowed", "")                                     \
    X(TOO_SLOW, 408, "too_slow", "Request Timeout", "")                                                      \
    X(CONFLICT, 409, "conflict", "Conflict", "")                                                             \
    X(BUSY, 409, "conflict", "Conflict", SOON)                                                               \
    X(OUTCOME_UNKNOWN, 409, "outcome_unknown", "Conflict", "")                                               \
    X(TOO_LARGE, 413, "too_large", "Content Too Large", "")                                                  \
    X(PATH_TOO_LONG, 414, "too_large", "URI Too Long", "")                                                   \
    X(UNPROCESSABLE, 422, "unprocessable", "Unprocessable Content", "")                                      \
    X(OVERLOADED, 429, "overloaded", "Too Many Requests", SOON)                                              \
    X(QUOTA_RUNNING, 429, "quota_running", "Too Many Requests", SOON)                                        \
    X(QUOTA_REQUESTS, 429, "quota_requests", "Too Many Requests", SOON)                                      \
    X(QUOTA_SESSIONS, 429, "quota_sessions", "Too Many Requests", SOON)                                      \
    X(QUOTA_MEMORY, 429, "quota_memory", "Too Many Requests", SOON)                                          \
    X(QUOTA_STORED, 429, "quota_stored", "Too Many Requests", SOON)                                          \
    X(QUOTA_CPU, 429, "quota_cpu", "Too Many Requests", "")                                                  \
    X(HEAD_TOO_LARGE, 431, "too_large", "Request Header Fields Too Large", "")                               \
    X(HOST_FAILURE, 500, "host_failure", "Internal Server Error", "")                                        \
    X(NOT_IMPLEMENTED, 501, "not_implemented", "Not Implemented", "")                                        \
    X(UNAVAILABLE, 503, "unavailable", "Service Unavailable", SOON)                                          \
    X(UNSURE, 503, "outcome_unknown", "Service Unavailable", SOON)

#define STATUS_NAME(name, ...) STATUS_##name,
enum status { STATUSES(STATUS_NAME) STATUS_COUNT };

struct status_text {
    int number;
    const char *code, *reason, *headers;
};

extern const struct status_text status_texts[STATUS_COUNT];

/* The body of an error whose message is the latest problem(). */
struct reply *status_refusal(enum status status);

/* The HTTP status that fits one of the library's. The message of a failure becomes the latest problem(). */
enum status status_of(isolet_status status);
