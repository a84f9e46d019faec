/* Reads HTTP requests. llhttp checks their syntax, with none of its lenient options. This file adds what RFC
 * 9112 asks of a server beyond that, and the bounds on size, of which llhttp has none. */
#include "server/request.h"

#include "common/io.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum {
    /* For the head, the chunk extensions and the trailers together. */
    FRAMING_MAX = 80 << 10,
    /* What each chunk may take beside that: the longest size, and two line ends. */
    CHUNK_FRAMING = 16 + 2 + 2,
    /* Blocks of this size have mappings of their own; see process_watch_memory. */
    BODY_BLOCK = 1 << 20,
    REQUEST_ID_MAX = 200,
};

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static const char *const header_names[HEAD_PARTS] = {
    [HEAD_HOST] = "Host",
    [HEAD_ORIGIN] = "Origin",
    [HEAD_AUTHORIZATION] = "Authorization",
    [HEAD_ACCEPT] = "Accept",
    [HEAD_PREFER] = "Prefer",
    [HEAD_EXPECT] = "Expect",
    [HEAD_TRANSFER_ENCODING] = "Transfer-Encoding",
    [HEAD_IDEMPOTENCY_KEY] = "Idempotency-Key",
    [HEAD_IDEMPOTENCY_AGE] = "Idempotency-Age",
    [HEAD_REQUEST_ID] = "X-Request-Id",
    [HEAD_TRACE] = "traceparent",
};

static int stop(struct request *request, enum request_progress progress)
{
    request->progress = progress;
    return HPE_PAUSED;
}

/* Refuses with the latest problem(). Every kind of callback may return the result. */
static int refuse(struct request *request, enum status status)
{
    request->refusal = status;
    request->progress = REQUEST_REFUSED;
    return -1;
}

static int refuse_as_invalid(struct request *request, const char *reason)
{
    problem("the request is not valid HTTP/1.1: %s", reason);
    return refuse(request, STATUS_BAD_REQUEST);
}

static int refuse_body(struct request *request)
{
    problem("the body is larger than the limit of %" PRIu64 " bytes", request->body_max);
    return refuse(request, STATUS_TOO_LARGE);
}

/* Appends as much as fits, and returns whether that was all. */
static bool append(char *text, size_t capacity, const char *more, size_t size)
{
    size_t used = strlen(text);
    size_t taken = size < capacity - used ? size : capacity - used - 1;
    memcpy(text + used, more, taken);
    text[used + taken] = '\0';
    return taken == size;
}

static int keep(struct request *request, enum head_part part, const char *text, size_t size)
{
    if (append(request->head[part], HEAD_TEXT_MAX, text, size) || part >= HEAD_REQUEST_ID)
        return 0;
    problem("the request's %s is longer than %d bytes", part == HEAD_TARGET ? "path" : header_names[part],
            HEAD_TEXT_MAX - 1);
    return refuse(request, part == HEAD_TARGET ? STATUS_PATH_TOO_LONG : STATUS_HEAD_TOO_LARGE);
}

/* ---- The pieces of the head, each of which may come in several calls ---- */

/* No route has a query, so nothing after the "?" is kept. */
static int on_target(llhttp_t *parser, const char *text, size_t size)
{
    struct request *request = parser->data;
    if (memchr(text, '#', size))
        return refuse_as_invalid(request, "its target has a fragment");
    if (strchr(request->head[HEAD_TARGET], '?'))
        return 0;
    const char *query = memchr(text, '?', size);
    return keep(request, HEAD_TARGET, text, query ? (size_t)(query - text) + 1 : size);
}

static int on_name(llhttp_t *parser, const char *text, size_t size)
{
    struct request *request = parser->data;
    append(request->name, sizeof request->name, text, size);
    return 0;
}

/* llhttp also knows RTSP and ICE. */
static int on_protocol_end(llhttp_t *parser)
{
    struct request *request = parser->data;
    bool is_http = strcmp(request->name, "HTTP") == 0;
    request->name[0] = '\0';
    return is_http ? 0 : refuse_as_invalid(request, "it names another protocol");
}

static enum head_part part_named(const char *name)
{
    enum head_part part = HEAD_HOST;
    while (part < HEAD_PARTS && strcasecmp(name, header_names[part]) != 0)
        part++;
    return part;
}

/* Trailers are dropped. A repeated header becomes a list, so two origins or tokens never pass for one. */
static int on_name_end(llhttp_t *parser)
{
    struct request *request = parser->data;
    enum head_part part = request->past_head ? HEAD_PARTS : part_named(request->name);
    request->part = part;
    request->name[0] = '\0';
    if (part == HEAD_PARTS)
        return 0;
    bool repeats = request->was_sent[part];
    request->was_sent[part] = true;
    if (repeats && part == HEAD_HOST)
        return refuse_as_invalid(request, "it has two Host headers");
    return repeats ? keep(request, part, ", ", 2) : 0;
}

static int on_value(llhttp_t *parser, const char *text, size_t size)
{
    struct request *request = parser->data;
    return request->part == HEAD_PARTS ? 0 : keep(request, request->part, text, size);
}

/* llhttp drops the white space before a value, but not that after it. */
static int on_value_end(llhttp_t *parser)
{
    struct request *request = parser->data;
    if (request->part == HEAD_PARTS)
        return 0;
    char *value = request->head[request->part];
    for (size_t size = strlen(value); size && strchr(" \t", value[size - 1]);)
        value[--size] = '\0';
    return 0;
}

/* ---- The whole head ---- */

/* A name, which may be empty, or an address in brackets; and then an optional port. */
static bool is_host(const char *text)
{
    if (*text == '[') {
        text += 1 + strspn(text + 1, DIGITS "abcdefABCDEF:.");
        if (*text++ != ']')
            return false;
    } else {
        text += strspn(text, DIGITS LETTERS "-._~%!$&'()*+,;=");
    }
    return !*text || (*text == ':' && !text[1 + strspn(text + 1, DIGITS)]);
}

/* A target may be a whole URL, and then its host counts in place of the Host header. */
static bool split_url(char *target, char *host)
{
    if (strncasecmp(target, "http://", strlen("http://")) != 0 &&
        strncasecmp(target, "https://", strlen("https://")) != 0)
        return false;
    const char *authority = strstr(target, "//") + 2;
    size_t size = strcspn(authority, "/");
    host[0] = '\0';
    append(host, HEAD_TEXT_MAX, authority, size);
    const char *path = authority[size] ? authority + size : "/";
    memmove(target, path, strlen(path) + 1);
    return strcspn(host, ":") > 0 && is_host(host);
}

static int settle_target(struct request *request)
{
    char *target = request->head[HEAD_TARGET];
    char *host = request->head[HEAD_HOST];
    if (request->parser.http_minor == 1 && !request->was_sent[HEAD_HOST])
        return refuse_as_invalid(request, "it has no Host header");
    if (!is_host(host))
        return refuse_as_invalid(request, "its Host header is not a host with an optional port");
    target[strcspn(target, "?")] = '\0';
    if (*target == '/' || (request->parser.method == HTTP_OPTIONS && strcmp(target, "*") == 0) ||
        split_url(target, host))
        return 0;
    return refuse_as_invalid(request, "its target is neither a path nor an http URL with a plain host");
}

/* A proxy in front must not be able to see the body end anywhere else than we do. */
static int check_coding(struct request *request)
{
    if (!request->was_sent[HEAD_TRANSFER_ENCODING])
        return 0;
    if (request->parser.http_minor == 0)
        return refuse_as_invalid(request, "HTTP/1.0 has no Transfer-Encoding");
    if (!(request->parser.flags & F_CHUNKED))
        return refuse_as_invalid(request, "its Transfer-Encoding does not end in chunked");
    if (strcasecmp(request->head[HEAD_TRANSFER_ENCODING], "chunked") == 0)
        return 0;
    problem("the only Transfer-Encoding that the service reads is chunked");
    return refuse(request, STATUS_NOT_IMPLEMENTED);
}

/* A traceparent is a version, a trace id, a parent's id and flags, as W3C's Trace Context has it. */
static void settle_trace(char *text)
{
    static const char form[] = "hh-hhhhhhhhhhhhhhhhhhhhhhhhhhhhhhhh-hhhhhhhhhhhhhhhh-hh";
    enum { START = 3, SIZE = 32, END = sizeof form - 1 };
    size_t at = 0;
    while (at < END && text[at] && strchr(form[at] == 'h' ? DIGITS "abcdef" : "-", text[at]))
        at++;
    bool is_valid = at == END && strncmp(text, "ff", 2) != 0 && strspn(text + START, "0") < SIZE &&
                    strspn(text + START + SIZE + 1, "0") < SIZE / 2 &&
                    (!text[END] || (text[END] == '-' && strncmp(text, "00", 2) != 0));
    memmove(text, text + START, is_valid ? SIZE : 0);
    text[is_valid ? SIZE : 0] = '\0';
}

static void settle_request_id(char *text)
{
    size_t size = 0;
    while (text[size] >= ' ' && text[size] <= '~')
        size++;
    if (text[size] || size > REQUEST_ID_MAX)
        *text = '\0';
}

static int on_head(llhttp_t *parser)
{
    struct request *request = parser->data;
    request->past_head = true;
    settle_request_id(request->head[HEAD_REQUEST_ID]);
    settle_trace(request->head[HEAD_TRACE]);
    if (parser->http_major != 1)
        return refuse_as_invalid(request, "its version is neither 1.1 nor 1.0");
    if (parser->method == HTTP_CONNECT) {
        problem("the service is no proxy, and does not take CONNECT");
        return refuse(request, STATUS_NOT_IMPLEMENTED);
    }
    if (settle_target(request) || check_coding(request))
        return -1;
    request->body_max = request->bound(request);
    request->announced = parser->content_length;
    if (request->announced > request->body_max)
        return refuse_body(request);
    /* The parser's own fields change as it reads the body and the trailers. */
    request->has_body = (parser->flags & F_CHUNKED) || parser->content_length;
    request->keeps_alive = llhttp_should_keep_alive(parser) && !(parser->flags & F_CONNECTION_CLOSE);
    return stop(request, REQUEST_HEAD_READ);
}

/* ---- The body ---- */

static int on_chunk(llhttp_t *parser)
{
    struct request *request = parser->data;
    request->room += CHUNK_FRAMING;
    return 0;
}

/* In JSON, one of these comes before every value but the first. Base64 has none of them. */
static size_t count_separators(const char *text, size_t size)
{
    static const bool is_separator[UCHAR_MAX + 1] = {[','] = true, [':'] = true, ['['] = true, ['{'] = true};
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += is_separator[(unsigned char)text[i]];
    return count;
}

/* A large body grows in large blocks, whose memory goes back to the system as soon as they are freed. Small
 * ones would stay in the heap, as one more copy of the body. */
static int add_to_body(struct evbuffer *body, const char *text, size_t size)
{
    struct evbuffer_iovec space;
    bool starts_block = evbuffer_get_length(body) % BODY_BLOCK + size >= BODY_BLOCK;
    evbuffer_reserve_space(body, (ssize_t)(size + (starts_block ? BODY_BLOCK : 0)), &space, 1);
    memcpy(space.iov_base, text, size);
    space.iov_len = size;
    return evbuffer_commit_space(body, &space, 1);
}

static int on_body(llhttp_t *parser, const char *text, size_t size)
{
    struct request *request = parser->data;
    if (evbuffer_get_length(request->body) + size > request->body_max)
        return refuse_body(request);
    request->room += (int64_t)size; /* request_read takes off every byte */
    request->separators += count_separators(text, size);
    return add_to_body(request->body, text, size);
}

/* The parser is reset before it goes on, so it never acts on an Upgrade header. */
static int on_end(llhttp_t *parser)
{
    return stop(parser->data, REQUEST_WHOLE);
}

void request_reset(struct request *request, request_bound *bound)
{
    static const llhttp_settings_t callbacks = {
        .on_url = on_target,
        .on_protocol = on_name,
        .on_protocol_complete = on_protocol_end,
        .on_header_field = on_name,
        .on_header_field_complete = on_name_end,
        .on_header_value = on_value,
        .on_header_value_complete = on_value_end,
        .on_headers_complete = on_head,
        .on_chunk_header = on_chunk,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    for (size_t i = 0; i < HEAD_PARTS; i++) {
        request->head[i][0] = '\0';
        request->was_sent[i] = false;
    }
    evbuffer_drain(request->body, SIZE_MAX);
    llhttp_init(&request->parser, HTTP_REQUEST, &callbacks);
    request->parser.data = request;
    request->bound = bound;
    request->caller = (struct caller){0};
    request->separators = 0;
    request->room = FRAMING_MAX;
    request->past_head = false;
    request->name[0] = '\0';
}

enum request_progress request_read(struct request *request, struct evbuffer *input)
{
    llhttp_t *parser = &request->parser;
    isolet_bytes bytes = bytes_of(input);
    request->progress = REQUEST_PARTIAL;
    llhttp_errno_t error = llhttp_execute(parser, bytes.data, bytes.size);
    if (error != HPE_OK && error != HPE_PAUSED) {
        if (request->progress != REQUEST_REFUSED)
            refuse_as_invalid(request, llhttp_get_error_reason(parser));
        return REQUEST_REFUSED;
    }
    size_t used = error == HPE_PAUSED ? (size_t)(llhttp_get_error_pos(parser) - bytes.data) : bytes.size;
    llhttp_resume(parser);
    evbuffer_drain(input, used);
    request->room -= (int64_t)used;
    if (request->room < 0) {
        problem("the request's head, chunk extensions and trailers are longer than %d bytes", FRAMING_MAX);
        refuse(request, STATUS_HEAD_TOO_LARGE);
    }
    return request->progress;
}

const char *request_method(const struct request *request)
{
    return llhttp_method_name(request->parser.method);
}

/* An HTTP/1.0 client would take the interim reply for the final one. */
bool request_expects_continue(const struct request *request)
{
    return request->parser.http_minor == 1 && strcasestr(request->head[HEAD_EXPECT], "100-continue");
}
