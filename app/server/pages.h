/* What the service tells of itself: the playground, the OpenAPI document, and what a tenant is offered. */
#pragma once

#include "server/http.h"
#include "server/policy.h"

/* Replies with the built-in file at the request's path, which must be one. */
void page_send(struct exchange *exchange, const char *path);

/* Appends the body of GET /v1/service. */
void page_put_offer(struct evbuffer *out, const struct policy *policy);

/* An array of the operator's tools, without their commands. */
void page_put_commands(struct evbuffer *out, const struct policy *policy);
