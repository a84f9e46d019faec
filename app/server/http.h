/* Connections on the event loop: bounded in number, in size and in time.
 *
 * libevent's own HTTP server cannot do this job: it reads a whole body before anyone may refuse it, does not
 * notice that a client has gone until it writes, and has no deadline for a whole request. */
#pragma once

#include "server/reply.h"
#include "server/request.h"

/* A connection, from the moment it has a request until that is answered. */
struct exchange;

struct http_hooks {
    request_bound *body_max;
    /* Told of a head, and then of each piece of the body. Anything but STATUS_OK refuses the request, with
     * the latest problem(). */
    enum status (*admit)(struct request *request);
    /* Must reply, or watch and reply later. */
    void (*handle)(struct exchange *exchange, struct request *request);
    void (*answered)(struct request *request, enum status status, const struct reply *body, double seconds);
    /* The reply has been sent, or the connection is closed. */
    void (*over)(struct request *request);
};

/* Takes over the listening socket. There is one server in a process, and its bounds are in `config`.
 * A client has --client-timeout to send a request or take a reply, and as long again while bytes keep moving.
 */
void http_start(int listener, const struct http_hooks *hooks);

/* Takes no more connections, and closes each one once it is idle. */
void http_drain(void);

void http_close_all(void);
size_t http_connections(void);
bool http_holds_large_reply(void);

/* If the client goes before the reply, `gone` is called from the loop, and the exchange is no more. */
void http_watch(struct exchange *exchange, void (*gone)(void *context), void *context);

/* Takes over the caller's share of `body`. Each line of `headers` ends in CRLF. After any reply, the exchange
 * is no more. */
void http_reply(struct exchange *exchange, enum status status, const char *headers, struct reply *body);

/* Replies with the latest problem(). */
void http_refuse(struct exchange *exchange, enum status status, const char *headers);

/* Sends server-sent events, which it may take out of `events`. */
void http_stream(struct exchange *exchange, struct evbuffer *events);

/* Replies with a last event, and takes over the caller's share of its `data`, which is one whole line. The
 * `headers` count if the stream has not begun. */
void http_end_stream(struct exchange *exchange, const char *headers, const char *event, struct reply *data);

#define JSON_HEADERS "Content-Type: application/json\r\n"
