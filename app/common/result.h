/* A result as JSON, the same for `isolet run --json` and the service. */
#ifndef COMMON_RESULT_H
#define COMMON_RESULT_H

#include <event2/buffer.h>
#include <isolet.h>

/* Appends the members of the result, without the braces around them. */
void result_put_members(struct evbuffer *out, const isolet_result *result);

/* Appends the members name, args and kwargs. */
void result_put_request(struct evbuffer *out, const isolet_call *call);

/* Appends the object that stands for a request which gave no result. */
void result_put_refusal(struct evbuffer *out, const char *code, isolet_bytes message);

#endif
