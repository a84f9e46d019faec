/* Reads HTTP/1.1 requests from bytes, and keeps the few headers that the service looks at. */
#pragma once

#include "server/reply.h"

#include <llhttp.h>

enum { HEAD_TEXT_MAX = 1024 };

enum head_part {
    HEAD_TARGET,
    HEAD_HOST,
    HEAD_ORIGIN,
    HEAD_AUTHORIZATION,
    HEAD_ACCEPT,
    HEAD_PREFER,
    HEAD_EXPECT,
    HEAD_TRANSFER_ENCODING,
    HEAD_IDEMPOTENCY_KEY,
    HEAD_IDEMPOTENCY_AGE,
    HEAD_REQUEST_ID, /* this and the next are left empty if they are not well formed */
    HEAD_TRACE,      /* only the trace id of the traceparent */
    HEAD_PARTS
};

enum request_progress { REQUEST_PARTIAL, REQUEST_HEAD_READ, REQUEST_WHOLE, REQUEST_REFUSED };

struct request;

/* The most bytes that a body may have, given the head. */
typedef uint64_t request_bound(const struct request *request);

/* What the service has made of a request so far. */
struct caller {
    bool is_known, is_operator;
    struct tenant *tenant; /* or NULL */
    uint64_t held;         /* bytes of its body or its reply, which count against the tenant */
    uint64_t sending;      /* those of its reply */
    bool has_job;
};

struct request {
    struct caller caller;
    /* Each is empty if it was not sent. Once the head is read, the target is only a path, and the host is a
     * well-formed name or address with an optional port. */
    char head[HEAD_PARTS][HEAD_TEXT_MAX];
    struct evbuffer *body;
    uint64_t announced;                    /* its Content-Length, or 0 */
    uint64_t separators;                   /* so far; as JSON, the body holds at most one value more */
    enum status refusal;                   /* with the latest problem() */
    bool past_head, has_body, keeps_alive; /* the last two hold once the first is set */

    llhttp_t parser;
    request_bound *bound;
    uint64_t body_max;
    int64_t room; /* for more bytes that are not the body's */
    enum request_progress progress;
    bool was_sent[HEAD_PARTS];
    char name[24];       /* of the protocol or the header being read */
    enum head_part part; /* where that header's value goes, or HEAD_PARTS for nowhere */
};

/* `body` must be set. Readies `request` for the next one on its connection. */
void request_reset(struct request *request, request_bound *bound);

/* Takes bytes from `input`, up to the end of the head or of the request. After REQUEST_HEAD_READ, call it
 * again even if `input` is empty, since the request may have no body. */
enum request_progress request_read(struct request *request, struct evbuffer *input);

/* These need the head. */
const char *request_method(const struct request *request);
bool request_expects_continue(const struct request *request);
