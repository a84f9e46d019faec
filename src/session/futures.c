#include "session/futures.h"

#include "base/json.h"

#include <stdlib.h>

#define VALUE "{\"value\":"

struct future *futures_add(struct futures *futures, uint32_t handle, const struct request *request)
{
    char *text = malloc(request->text.size + 1);
    struct future *future = text ? (struct future *)buffer_extend(&futures->table, sizeof *future) : NULL;
    if (!future) {
        free(text);
        return NULL;
    }
    memcpy(text, request->text.data, request->text.size);
    *future = (struct future){.handle = handle, .request = *request, .reply = BUFFER(SIZE_MAX)};
    future->request.text.data = text;
    futures->request_bytes += request->text.size;
    futures->started = true;
    return future;
}

static void forget_request(struct futures *futures, struct future *future)
{
    futures->request_bytes -= future->request.text.size;
    free((char *)future->request.text.data);
    future->request.text = (isolet_bytes){0};
}

void futures_close(struct futures *futures, struct future *future)
{
    futures->dropped |= future->state == FUTURE_OPEN;
    forget_request(futures, future);
    buffer_clear(&future->reply);
    buffer_remove(&futures->table, future, sizeof *future);
}

void futures_clear(struct futures *futures)
{
    while (futures_count(futures))
        futures_close(futures, (struct future *)futures->table.data);
    buffer_clear(&futures->table);
    futures->started = futures->dropped = false;
}

struct future *futures_find(const struct futures *futures, uint64_t handle)
{
    FOR_EACH_FUTURE (future, futures)
        if (future->handle == handle)
            return future;
    return NULL;
}

void futures_answer(struct futures *futures, struct future *future, struct buffer *reply)
{
    forget_request(futures, future);
    future->state = FUTURE_ANSWERED;
    future->arrival = ++futures->arrivals;
    future->reply = *reply;
    *reply = BUFFER(SIZE_MAX);
}

struct future *futures_first_answered(const struct futures *futures)
{
    struct future *first = NULL;
    FOR_EACH_FUTURE (future, futures)
        if (future->state == FUTURE_ANSWERED && (!first || future->arrival < first->arrival))
            first = future;
    return first;
}

void reply_put_value(struct buffer *reply, isolet_bytes json)
{
    char *room = buffer_extend(reply, sizeof VALUE + json.size);
    if (room)
        *(char *)mempcpy(mempcpy(room, VALUE, sizeof VALUE - 1), json.data, json.size) = '}';
}

void reply_put_error(struct buffer *reply, isolet_bytes message)
{
    buffer_put_bytes(reply, LITERAL("{\"error\":"));
    json_quote(reply, message);
    buffer_put_bytes(reply, LITERAL("}"));
}

bool reply_value(isolet_bytes reply, isolet_bytes *json)
{
    if (reply.size <= sizeof VALUE || memcmp(reply.data, VALUE, sizeof VALUE - 1) != 0)
        return false;
    *json = (isolet_bytes){reply.data + sizeof VALUE - 1, reply.size - sizeof VALUE};
    return true;
}
