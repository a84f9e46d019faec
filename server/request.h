/* Reads HTTP/1.1 requests from bytes, and keeps the few headers that the service looks at. */
#ifndef SERVER_REQUEST_H
#define SERVER_REQUEST_H

#include "server/status.h"

#include <http_parser.h>

enum { HEAD_TEXT_MAX = 1024 };

enum head_part {
    HEAD_TARGET,
    HEAD_HOST,
    HEAD_ORIGIN,
    HEAD_AUTHORIZATION,
    HEAD_ACCEPT,
    HEAD_EXPECT,
    HEAD_PARTS
};

enum request_progress { REQUEST_PARTIAL, REQUEST_HEAD_READ, REQUEST_WHOLE, REQUEST_REFUSED };

struct request {
    /* Each is empty if it was not sent. The target loses its query. */
    char head[HEAD_PARTS][HEAD_TEXT_MAX];
    struct evbuffer *body;
    enum status refusal; /* with the latest problem() */

    http_parser parser;
    uint64_t body_max;
    enum request_progress progress;
    bool past_head, in_value;
    char name[16]; /* of the header being read */
};

/* `body` must be set. Readies `request` for the next one on its connection. */
void request_reset(struct request *request, uint64_t body_max);

/* Takes bytes from `input`, up to the end of the head or of the request. */
enum request_progress request_read(struct request *request, struct evbuffer *input);

/* These need the head. */
const char *request_method(const struct request *request);
bool request_has_body(const struct request *request);
bool request_keeps_alive(const struct request *request);

#endif
