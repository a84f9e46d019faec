/* One job's dealings with the database. These are only for the loop's thread. */
#pragma once

#include "server/records.h"
#include "server/request.h"
#include "server/work.h"

/* What a route does with sessions and runs. */
enum purpose {
    TO_NOTHING,
    /* These four take an Idempotency-Key. */
    TO_MAKE, /* a new one, perhaps */
    TO_FORK,
    TO_TAKE_TURN,
    TO_ANSWER,

    TO_READ,
    TO_END_RUN,
    /* With --state, the database alone answers these, and their work has no entry and no step. */
    TO_SHOW_SESSION,
    TO_SHOW_RUN,
    TO_LIST,
    TO_DELETE,
    TO_CANCEL,
    TO_RECALL, /* so it does without --state too */
};

#define NO_SUCH_REQUEST "no request of yours with that X-Request-Id or Idempotency-Key is at work"

struct ticket;

struct ticket_order {
    enum purpose purpose;
    enum id_kind kind;
    struct id id; /* that the request named, or empty */
    const struct request *request;
    /* Unless it is STATUS_OK, only an earlier reply is looked for. Failing that, this is the reply, with the
     * problem() that is the latest when the ticket is made. */
    enum status refusal;
    struct reply *latest;  /* if it is not NULL, this result is the reply unless the key has another */
    const char *named_key; /* of the request to cancel or to recall */
};

/* Whether the database may have the reply already. */
bool ticket_may_be_repeat(const struct ticket_order *order);

struct digest_text ticket_key_digest(const struct tenant *tenant, const char *key);
bool ticket_has_key(const struct ticket *ticket, const struct digest_text *key);

/* Refuses a key that is not well formed, with a problem(). */
enum status ticket_check_key(const struct ticket_order *order);

/* NULL if the work has no need of the database. `context` is for each `then`. */
struct ticket *ticket_new(const struct ticket_order *order, struct work *work, void *context);

/* Accepts NULL. */
void ticket_free(struct ticket *ticket);

/* Each of the next three returns false if there is nothing for it to do. Otherwise the work is the ticket's
 * until it calls `then`. They accept NULL. */
typedef void ticket_then(void *context);

/* Before the first step: claims what the work will change, and fills its entry. If it has the reply by then,
 * it leaves the work without an action. */
bool ticket_open(struct ticket *ticket, ticket_then *then);

/* Before a command is started: notes that it may have acted. */
bool ticket_mark(struct ticket *ticket, ticket_then *then);

/* After the last step: commits, or else makes the reply a refusal. */
bool ticket_close(struct ticket *ticket, ticket_then *then);

/* Keeps its claims from lapsing. Call it a few times a second. */
void ticket_renew(struct ticket *ticket);

/* The service is stopping. With --state, if that cancels the work, nothing of it is committed. */
void ticket_note_stop(struct ticket *ticket);

/* Whether nothing of the work can be committed any more, so that it should be cancelled. */
bool ticket_is_void(const struct ticket *ticket);

/* Whether a repeat of the request can get its reply, so that it should go on without its client. */
bool ticket_outlasts_client(const struct ticket *ticket);
