#include "server/request.h"

#include "cli/support.h"

#include <inttypes.h>
#include <string.h>

static const char *const header_names[HEAD_PARTS] = {
    [HEAD_HOST] = "Host",     [HEAD_ORIGIN] = "Origin", [HEAD_AUTHORIZATION] = "Authorization",
    [HEAD_ACCEPT] = "Accept", [HEAD_EXPECT] = "Expect",
};

void request_reset(struct request *request, uint64_t body_max)
{
    for (size_t i = 0; i < HEAD_PARTS; i++)
        request->head[i][0] = '\0';
    evbuffer_drain(request->body, SIZE_MAX);
    http_parser_init(&request->parser, HTTP_REQUEST);
    request->parser.data = request;
    request->body_max = body_max;
    request->past_head = false;
    request->in_value = true;
}

static int stop(struct request *request, enum request_progress progress)
{
    request->progress = progress;
    http_parser_pause(&request->parser, true);
    return 0;
}

static int refuse(struct request *request, enum status status)
{
    request->refusal = status;
    return stop(request, REQUEST_REFUSED);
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
    if (append(request->head[part], HEAD_TEXT_MAX, text, size))
        return 0;
    problem("the request's %s is longer than %d bytes", part == HEAD_TARGET ? "path" : header_names[part],
            HEAD_TEXT_MAX - 1);
    return refuse(request, STATUS_HEAD_TOO_LARGE);
}

static int on_target(http_parser *parser, const char *text, size_t size)
{
    return keep(parser->data, HEAD_TARGET, text, size);
}

static int on_name(http_parser *parser, const char *text, size_t size)
{
    struct request *request = parser->data;
    if (request->in_value)
        request->name[0] = '\0';
    request->in_value = false;
    append(request->name, sizeof request->name, text, size);
    return 0;
}

/* The values of a repeated header run together, so two hosts or tokens never pass for one. */
static int on_value(http_parser *parser, const char *text, size_t size)
{
    struct request *request = parser->data;
    request->in_value = true;
    for (enum head_part part = HEAD_HOST; !request->past_head && part < HEAD_PARTS; part++)
        if (strcasecmp(request->name, header_names[part]) == 0)
            return keep(request, part, text, size);
    return 0;
}

static int on_head(http_parser *parser)
{
    struct request *request = parser->data;
    char *target = request->head[HEAD_TARGET];
    target[strcspn(target, "?")] = '\0';
    request->past_head = true;
    if ((parser->flags & F_CONTENTLENGTH) && parser->content_length > request->body_max)
        return refuse_body(request);
    return stop(request, REQUEST_HEAD_READ);
}

static int on_body(http_parser *parser, const char *text, size_t size)
{
    struct request *request = parser->data;
    if (evbuffer_get_length(request->body) + size > request->body_max)
        return refuse_body(request);
    return evbuffer_add(request->body, text, size);
}

static int on_end(http_parser *parser)
{
    return stop(parser->data, REQUEST_WHOLE);
}

enum request_progress request_read(struct request *request, struct evbuffer *input)
{
    static const http_parser_settings callbacks = {
        .on_url = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    isolet_bytes bytes = bytes_of(input);
    request->progress = REQUEST_PARTIAL;
    evbuffer_drain(input, http_parser_execute(&request->parser, &callbacks, bytes.data, bytes.size));
    enum http_errno error = HTTP_PARSER_ERRNO(&request->parser);
    if (error == HPE_OK || error == HPE_PAUSED) {
        http_parser_pause(&request->parser, false);
        return request->progress;
    }
    problem("the request is not valid HTTP/1.1: %s", http_errno_description(error));
    request->refusal = error == HPE_HEADER_OVERFLOW ? STATUS_HEAD_TOO_LARGE : STATUS_BAD_REQUEST;
    return REQUEST_REFUSED;
}

const char *request_method(const struct request *request)
{
    return http_method_str(request->parser.method);
}

bool request_has_body(const struct request *request)
{
    const http_parser *parser = &request->parser;
    return (parser->flags & F_CHUNKED) || ((parser->flags & F_CONTENTLENGTH) && parser->content_length);
}

bool request_keeps_alive(const struct request *request)
{
    return http_should_keep_alive(&request->parser);
}
