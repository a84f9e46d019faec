/* Connections. Each goes through the phases below, with a deadline in all of those that wait for the client.
 * A reply is expanded and written a piece at a time, as the client takes it. */
#include "server/http.h"

#include "common/support.h"
#include "server/config.h"
#include "server/memory.h"
#include "server/quota.h"

#include <errno.h>
#include <event2/listener.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

enum {
    CHUNK = 1 << 16,
    LEAST_BYTES_A_SECOND = 1 << 14,
    /* Longer than the minute for which load balancers tend to keep a connection, so that they close first. */
    IDLE_SECONDS = 75,
    LINGER_SECONDS = 2,
};

enum exchange_phase {
    IDLE,
    READING,
    HANDLING,
    STREAMING,
    REPLYING,
    /* Closing with unread input would reset the connection, and the client could lose the reply. */
    LINGERING,
};

/* The rest of a reply, from `place` on. */
struct unsent {
    struct reply *reply; /* NULL for nothing */
    size_t place;
};

struct exchange {
    TAILQ_ENTRY(exchange) link; /* by the time of the latest reply */
    enum exchange_phase phase;
    bool keeps_alive;
    bool has_spoken; /* browsers open connections that they may never use */
    double began;
    uint64_t moved; /* bytes since the deadline was set */
    struct event *readable, *writable, *deadline;
    struct evbuffer *input, *output;
    struct unsent events, body; /* these follow `output`, in this order */
    bool is_event;              /* the body is the data of a last event */
    void (*gone)(void *context);
    void *context;
    struct request request;
};

static struct {
    struct http_hooks hooks;
    struct evconnlistener *listener; /* NULL while draining */
    struct event *retry;
    TAILQ_HEAD(, exchange) all;
    size_t count;
} http = {.all = TAILQ_HEAD_INITIALIZER(http.all)};

static void close_connection(struct exchange *exchange)
{
    int fd = event_get_fd(exchange->readable);
    if (exchange->gone)
        exchange->gone(exchange->context);
    http.hooks.over(&exchange->request);
    event_free(exchange->readable);
    event_free(exchange->writable);
    event_free(exchange->deadline);
    close(fd);
    evbuffer_free(exchange->input);
    evbuffer_free(exchange->output);
    reply_release(exchange->events.reply);
    reply_release(exchange->body.reply);
    evbuffer_free(exchange->request.body);
    TAILQ_REMOVE(&http.all, exchange, link);
    http.count--;
    free(exchange);
}

static void enter(struct exchange *exchange, enum exchange_phase phase)
{
    exchange->phase = phase;
    exchange->moved = 0;
    if (phase == READING)
        exchange->began = seconds_now();
    if (phase == HANDLING || phase == STREAMING)
        event_del(exchange->deadline);
    else if (phase == LINGERING)
        set_timer(exchange->deadline, LINGER_SECONDS);
    else
        set_timer(exchange->deadline, phase == IDLE ? IDLE_SECONDS : config.client_timeout);
}

/* ---- Replying ---- */

static void end_reply(struct exchange *exchange)
{
    http.hooks.over(&exchange->request);
    request_reset(&exchange->request, http.hooks.body_max);
    event_add(exchange->readable, NULL);
    if (!exchange->keeps_alive || !http.listener) {
        shutdown(event_get_fd(exchange->readable), SHUT_WR);
        enter(exchange, LINGERING);
        return;
    }
    TAILQ_REMOVE(&http.all, exchange, link);
    TAILQ_INSERT_TAIL(&http.all, exchange, link);
    enter(exchange, IDLE);
    if (evbuffer_get_length(exchange->input))
        event_active(exchange->readable, EV_READ, 0);
}

static bool has_unsent(const struct exchange *exchange)
{
    return exchange->events.reply || exchange->body.reply;
}

static void take_unsent_piece(struct exchange *exchange)
{
    struct unsent *unsent = exchange->events.reply ? &exchange->events : &exchange->body;
    if (reply_read(unsent->reply, &unsent->place, exchange->output))
        return;
    if (unsent == &exchange->body && exchange->is_event)
        put_text(exchange->output, "\n");
    reply_release(unsent->reply);
    *unsent = (struct unsent){0};
}

/* Returns false if the connection is broken. Callers hold on to the exchange, so only the loop closes it. */
static bool flush(struct exchange *exchange)
{
    while (has_unsent(exchange) && evbuffer_get_length(exchange->output) < CHUNK)
        take_unsent_piece(exchange);
    int wrote = evbuffer_get_length(exchange->output)
                    ? evbuffer_write(exchange->output, event_get_fd(exchange->writable))
                    : 0;
    bool works = wrote >= 0 || errno == EAGAIN;
    exchange->moved += wrote < 0 ? 0 : (uint64_t)wrote;
    if (evbuffer_get_length(exchange->output) || has_unsent(exchange))
        event_add(exchange->writable, NULL);
    else if (exchange->phase == REPLYING)
        end_reply(exchange);
    return works;
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    if (!flush(context))
        close_connection(context);
}

static const char *date_text(void)
{
    static char text[32];
    static time_t written;
    struct tm parts;
    time_t now = time(NULL);
    if (now != written)
        (void)strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &parts));
    written = now;
    return text;
}

static void put_head(struct exchange *exchange, enum status status, const char *headers)
{
    const struct status_text *text = &status_texts[status];
    const char *id = exchange->request.past_head ? exchange->request.head[HEAD_REQUEST_ID] : "";
    evbuffer_add_printf(exchange->output,
                        "HTTP/1.1 %d %s\r\nDate: %s\r\nConnection: %s\r\nCache-Control: no-store\r\n"
                        "X-Content-Type-Options: nosniff\r\n%s%s%s%s%s",
                        text->number, text->reason, date_text(),
                        exchange->keeps_alive && http.listener ? "keep-alive" : "close",
                        *id ? "X-Request-Id: " : "", id, *id ? "\r\n" : "", text->headers, headers);
}

static bool wants_body(const struct exchange *exchange)
{
    return strcmp(request_method(&exchange->request), "HEAD") != 0;
}

static void send_reply(struct exchange *exchange, enum status status, struct reply *body)
{
    http.hooks.answered(&exchange->request, status, body, seconds_now() - exchange->began);
    exchange->gone = NULL;
    exchange->is_event = exchange->phase == STREAMING;
    if (wants_body(exchange))
        exchange->body.reply = body;
    else
        reply_release(body);
    enter(exchange, REPLYING);
    flush(exchange);
}

void http_reply(struct exchange *exchange, enum status status, const char *headers, struct reply *body)
{
    put_head(exchange, status, headers);
    if (status == STATUS_QUOTA_CPU)
        evbuffer_add_printf(exchange->output, "Retry-After: %" PRIu64 "\r\n",
                            quota_period_left(exchange->request.caller.tenant));
    if (status != STATUS_NO_CONTENT)
        evbuffer_add_printf(exchange->output, "Content-Length: %" PRIu64 "\r\n", reply_size(body));
    put_text(exchange->output, "\r\n");
    send_reply(exchange, status, body);
}

void http_refuse(struct exchange *exchange, enum status status, const char *headers)
{
    http_reply(exchange, status, headers, status_refusal(status));
}

/* Returns where to append events. */
static struct evbuffer *stream_of(struct exchange *exchange, const char *headers)
{
    if (exchange->phase != STREAMING) {
        exchange->keeps_alive = false;
        put_head(exchange, STATUS_OK, headers);
        put_text(exchange->output, "Content-Type: text/event-stream\r\nX-Accel-Buffering: no\r\n\r\n");
        enter(exchange, STREAMING);
    }
    if (!exchange->events.reply)
        exchange->events.reply = reply_new();
    return reply_text(exchange->events.reply);
}

void http_stream(struct exchange *exchange, struct evbuffer *events)
{
    struct evbuffer *stream = stream_of(exchange, "");
    if (wants_body(exchange))
        evbuffer_add_buffer(stream, events);
    flush(exchange);
}

void http_end_stream(struct exchange *exchange, const char *headers, const char *event, struct reply *data)
{
    struct evbuffer *stream = stream_of(exchange, headers);
    if (wants_body(exchange))
        evbuffer_add_printf(stream, "event: %s\ndata: ", event);
    send_reply(exchange, STATUS_OK, data);
}

void http_watch(struct exchange *exchange, void (*gone)(void *context), void *context)
{
    exchange->gone = gone;
    exchange->context = context;
}

/* ---- Reading ---- */

/* The rest of the request is never parsed, so nothing more can be done on its connection. */
static void refuse_midway(struct exchange *exchange, enum status status)
{
    exchange->keeps_alive = false;
    http_refuse(exchange, status, JSON_HEADERS);
}

static void advance(struct exchange *exchange, enum request_progress progress)
{
    struct request *request = &exchange->request;
    enum status status = progress == REQUEST_REFUSED ? request->refusal : STATUS_OK;
    if (status == STATUS_OK && request->past_head && progress != REQUEST_WHOLE)
        status = http.hooks.admit(request);
    if (status != STATUS_OK) {
        refuse_midway(exchange, status);
    } else if (progress == REQUEST_WHOLE) {
        exchange->keeps_alive = request->keeps_alive;
        enter(exchange, HANDLING);
        http.hooks.handle(exchange, request);
    } else if (progress == REQUEST_HEAD_READ && request_expects_continue(request)) {
        put_text(exchange->output, "HTTP/1.1 100 Continue\r\n\r\n");
        flush(exchange);
    }
}

/* Returns false if the client has gone. */
static bool receive(struct exchange *exchange, int fd)
{
    char chunk[CHUNK];
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    exchange->has_spoken = true;
    if (exchange->phase != LINGERING)
        evbuffer_add(exchange->input, chunk, (size_t)got);
    if (exchange->phase == READING)
        exchange->moved += (uint64_t)got;
    return true;
}

/* It goes on reading while a request is handled, since that is how it learns that the client has gone. */
static void on_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct exchange *exchange = context;
    if (exchange->phase != LINGERING && exchange->phase != IDLE &&
        evbuffer_get_length(exchange->input) >= CHUNK) {
        event_del(exchange->readable);
        return;
    }
    bool has_backlog = exchange->phase == IDLE && evbuffer_get_length(exchange->input);
    if (!has_backlog && !receive(exchange, fd)) {
        if (exchange->phase == REPLYING)
            event_del(exchange->readable);
        else
            close_connection(exchange);
        return;
    }
    if (exchange->phase == IDLE && evbuffer_get_length(exchange->input))
        enter(exchange, READING);
    enum request_progress progress = REQUEST_PARTIAL;
    while (exchange->phase == READING &&
           (progress == REQUEST_HEAD_READ || evbuffer_get_length(exchange->input))) {
        progress = request_read(&exchange->request, exchange->input);
        advance(exchange, progress);
    }
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct exchange *exchange = context;
    if (exchange->phase == REPLYING) { /* the kernel tells of room only once there is plenty */
        flush(exchange);
        if (exchange->phase != REPLYING)
            return;
    }
    bool is_in_the_way = reply_is_large(exchange->body.reply) && memory_is_tight();
    if ((double)exchange->moved >= config.client_timeout * LEAST_BYTES_A_SECOND && !is_in_the_way) {
        exchange->moved = 0;
        set_timer(exchange->deadline, config.client_timeout);
    } else if (exchange->phase == READING) {
        problem("the request did not arrive in time");
        refuse_midway(exchange, STATUS_TOO_SLOW);
    } else {
        close_connection(exchange);
    }
}

/* ---- Accepting and draining ---- */

static bool close_one_idle(void)
{
    struct exchange *exchange = TAILQ_FIRST(&http.all);
    while (exchange && exchange->phase != IDLE && exchange->phase != LINGERING)
        exchange = TAILQ_NEXT(exchange, link);
    if (exchange)
        close_connection(exchange);
    return exchange != NULL;
}

static void on_accept(struct evconnlistener *listener UNUSED, evutil_socket_t fd,
                      struct sockaddr *address UNUSED, int size UNUSED, void *context UNUSED)
{
    bool has_room = http.count < config.connections_max || close_one_idle();
    struct exchange *exchange = allocate_zeroed(1, sizeof *exchange);
    exchange->readable = event_new(config.base, fd, EV_READ | EV_PERSIST, on_readable, exchange);
    exchange->writable = event_new(config.base, fd, EV_WRITE, on_writable, exchange);
    exchange->deadline = evtimer_new(config.base, on_deadline, exchange);
    exchange->input = evbuffer_new();
    exchange->output = evbuffer_new();
    exchange->request.body = evbuffer_new();
    request_reset(&exchange->request, http.hooks.body_max);
    TAILQ_INSERT_TAIL(&http.all, exchange, link);
    http.count++;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    event_add(exchange->readable, NULL);
    enter(exchange, READING);
    if (!has_room) {
        problem("the service has as many connections as it takes");
        refuse_midway(exchange, STATUS_OVERLOADED);
    }
}

/* Out of descriptors, the listener would stay ready for ever. */
static void on_accept_error(struct evconnlistener *listener, void *context UNUSED)
{
    complain("cannot accept a connection: %s", strerror(errno));
    evconnlistener_disable(listener);
    set_timer(http.retry, 1);
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    evconnlistener_enable(context);
}

void http_start(int listener, const struct http_hooks *hooks)
{
    http.hooks = *hooks;
    http.listener = evconnlistener_new(config.base, on_accept, NULL,
                                       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, listener);
    http.retry = evtimer_new(config.base, on_retry, http.listener);
    evconnlistener_set_error_cb(http.listener, on_accept_error);
}

static bool is_unused(const struct exchange *exchange)
{
    char byte;
    return (exchange->phase == IDLE || !exchange->has_spoken) && !evbuffer_get_length(exchange->input) &&
           recv(event_get_fd(exchange->readable), &byte, 1, MSG_PEEK) <= 0;
}

void http_drain(void)
{
    event_free(http.retry);
    evconnlistener_free(http.listener);
    http.listener = NULL;
    for (struct exchange *exchange = TAILQ_FIRST(&http.all), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, link);
        if (is_unused(exchange))
            close_connection(exchange);
    }
}

void http_close_all(void)
{
    for (struct exchange *exchange = TAILQ_FIRST(&http.all), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, link);
        close_connection(exchange);
    }
}

size_t http_connections(void)
{
    return http.count;
}

bool http_holds_large_reply(void)
{
    const struct exchange *exchange = TAILQ_FIRST(&http.all);
    while (exchange && !reply_is_large(exchange->body.reply))
        exchange = TAILQ_NEXT(exchange, link);
    return exchange != NULL;
}
