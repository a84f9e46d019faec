#include "session/calls.h"

#include "base/error.h"
#include "base/json.h"
#include "base/time.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { QUOTED_MAX = 6 }; /* bytes that JSON can make of one */

struct call_event {
    isolet_event_type type;
    struct call *call;
};

void calls_init(struct calls *calls, isolet_run *run, isolet_tools *tools, bool reads_early)
{
    *calls = (struct calls){.run = run, .tools = tools_retain(tools)};
    calls->reads_early = reads_early && calls->tools->any_early;
    calls->all = calls->active = calls->arrived = calls->events = calls->recent = BUFFER(SIZE_MAX);
}

static void call_free(struct call *call)
{
    free((char *)call->request.text.data);
    buffer_clear(&call->reply);
    free(call);
}

void calls_clear(struct calls *calls)
{
    FOR_EACH_CALL (call, &calls->all)
        call_free(call);
    struct buffer *lists[] = {&calls->all, &calls->active, &calls->arrived, &calls->events, &calls->recent};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        buffer_clear(lists[i]);
    tools_release(calls->tools);
}

static double seconds_in(const struct calls *calls)
{
    return time_to_seconds(time_now() - calls->run->began);
}

static void push(struct buffer *list, struct call *call)
{
    buffer_put(list, (const void *)&call, sizeof(struct call *));
}

static bool reserve(struct buffer *list, size_t room)
{
    size_t size = list->size;
    bool has_room = buffer_extend(list, room);
    buffer_truncate(list, size);
    return has_room;
}

/* Each active call has its place kept in the other lists, so that answering or cancelling it cannot fail. */
static bool make_room(struct calls *calls)
{
    size_t count = calls->active.size / sizeof(struct call *) + 1;
    return reserve(&calls->all, sizeof(struct call *)) && reserve(&calls->active, sizeof(struct call *)) &&
           reserve(&calls->arrived, count * sizeof(struct call *)) &&
           reserve(&calls->events, 2 * count * sizeof(struct call_event));
}

isolet_status calls_add(struct calls *calls, uint64_t id, const struct request *request, struct call **out)
{
    char name[TOOL_NAME_MAX + 1];
    request_name(request, name);
    size_t size = request->text.size;
    struct call *call = make_room(calls) ? malloc(sizeof *call + strlen(name) + 1) : NULL;
    char *text = call ? malloc(size) : NULL;
    if (!text) {
        free(call);
        return fail_nomem();
    }
    size_t tool = tools_find(calls->tools, name);
    *call = (struct call){
        .public = {.id = id,
                   .tool = tool,
                   .name = call->name,
                   .args = {text + request->args, request->kwargs - request->args - 1},
                   .kwargs = {text + request->kwargs, size - request->kwargs - 1},
                   .start = seconds_in(calls)},
        .flags = tools_flags(calls->tools, tool),
        .request = {{memcpy(text, request->text.data, size), size}, request->args, request->kwargs, false},
        .reply = BUFFER(SIZE_MAX),
    };
    memcpy(call->name, name, strlen(name) + 1);
    push(&calls->all, call);
    push(&calls->active, call);
    *out = call;
    return ISOLET_OK;
}

static void queue(struct calls *calls, isolet_event_type type, struct call *call)
{
    buffer_put(&calls->events, &(struct call_event){type, call}, sizeof(struct call_event));
}

isolet_status calls_announce(struct calls *calls, struct call *call)
{
    if (!(call->flags & ISOLET_TOOL_PAUSES))
        queue(calls, ISOLET_EVENT_CALL, call);
    return buffer_check(&calls->events, "the events");
}

static void deactivate(struct calls *calls, const struct call *call)
{
    struct call **at = (struct call **)calls->active.data;
    while (*at != call)
        at++;
    buffer_remove(&calls->active, (void *)at, sizeof(struct call *));
}

/* The result keeps the arguments of finished calls, but only so many bytes of them. */
static void retire(struct calls *calls, struct call *call)
{
    buffer_clear(&call->reply);
    calls->kept_bytes += call->request.text.size;
    if (calls->kept_bytes <= calls->run->limits.message)
        return;
    free((char *)call->request.text.data);
    call->request.text = (isolet_bytes){0};
    call->public.args = call->public.kwargs = LITERAL("");
}

void calls_cancel(struct calls *calls, struct call *call)
{
    deactivate(calls, call);
    if (call->public.state == ISOLET_CALL_OPEN) {
        call->public.state = ISOLET_CALL_CANCELLED;
        call->public.end = seconds_in(calls);
        calls->lost_write |= !(call->flags & ISOLET_TOOL_EARLY);
        if (call->is_known && !(call->flags & ISOLET_TOOL_PAUSES))
            queue(calls, ISOLET_EVENT_DROP, call);
    }
    call->public.wasted = !call->handle;
    calls->run->stats.early_wasted += call->public.wasted;
    retire(calls, call);
}

void calls_arrive(struct calls *calls, struct call *call)
{
    deactivate(calls, call);
    push(&calls->arrived, call);
}

static struct call *find(const struct calls *calls, uint64_t id)
{
    struct call **all = (struct call **)calls->all.data;
    for (size_t i = calls->all.size / sizeof(struct call *); i--;)
        if (all[i]->public.id == id)
            return all[i];
    return NULL;
}

static isolet_status accept(struct calls *calls, uint64_t id, isolet_call_state state, struct buffer *reply)
{
    struct call *call = find(calls, id);
    if (!call)
        return fail(ISOLET_E_ARGUMENT, "there is no open call with the id %" PRIu64, id);
    if (call->public.state == ISOLET_CALL_CANCELLED)
        return ISOLET_OK;
    if (call->public.state != ISOLET_CALL_OPEN)
        return fail(ISOLET_E_ARGUMENT, "the call with the id %" PRIu64 " has its answer already", id);
    TRY(buffer_check(reply, "the answer"));
    call->reply = *reply;
    *reply = BUFFER(SIZE_MAX);
    call->public.state = state;
    call->public.end = seconds_in(calls);
    call->is_known = true;
    calls->answers++;
    if (call->handle)
        calls_arrive(calls, call);
    return ISOLET_OK;
}

isolet_status calls_answer(struct calls *calls, uint64_t id, isolet_call_state state, isolet_bytes content)
{
    uint64_t limit = calls->run->limits.message;
    char words[160];
    struct buffer reply = BUFFER(QUOTED_MAX * (limit + sizeof words));
    if (content.size > limit) {
        (void)snprintf(words, sizeof words,
                       "the tool's answer is %zu bytes, past the message limit of %" PRIu64, content.size,
                       limit);
        content = bytes_from(words);
        state = ISOLET_CALL_FAILED;
    }
    if (state == ISOLET_CALL_FAILED) {
        reply_put_error(&reply, content);
    } else {
        TRY(json_check(content, YYJSON_TYPE_NONE, "the answer"));
        reply_put_value(&reply, content);
    }
    isolet_status status = accept(calls, id, state, &reply);
    buffer_clear(&reply);
    return status;
}

void calls_deliver(struct calls *calls, struct guest *guest, struct buffer *journal)
{
    FOR_EACH_CALL (call, &calls->arrived) {
        struct future *future = futures_find(&guest->futures, call->handle);
        if (future && future->state == FUTURE_OPEN) {
            journal_put(journal, &(struct record){.type = RECORD_ANSWER,
                                                  .answer = {.handle = future->handle,
                                                             .request = future->checksum,
                                                             .reply = buffer_bytes(&call->reply)}});
            futures_answer(&guest->futures, future, &call->reply);
        }
        retire(calls, call);
    }
    buffer_truncate(&calls->arrived, 0);
}

bool calls_next_event(struct calls *calls, isolet_event *event)
{
    while (calls_have_event(calls)) {
        struct call_event next = *(struct call_event *)(calls->events.data + calls->next_event);
        calls->next_event += sizeof next;
        if (next.type == ISOLET_EVENT_DROP || next.call->public.state == ISOLET_CALL_OPEN) {
            next.call->is_known = true;
            *event = (isolet_event){.type = next.type, .call = &next.call->public};
            return true;
        }
    }
    buffer_truncate(&calls->events, 0);
    calls->next_event = 0;
    return false;
}

struct call_counts calls_count(const struct calls *calls)
{
    struct call_counts counts = {0};
    FOR_EACH_CALL (call, &calls->active) {
        counts.all += call->public.state == ISOLET_CALL_OPEN;
        if (call->handle) {
            ++*(call->flags & ISOLET_TOOL_PAUSES ? &counts.pausing : &counts.running);
            counts.writes += !(call->flags & ISOLET_TOOL_EARLY);
            counts.repeats += call->is_repeat;
        } else {
            counts.unclaimed++;
            counts.unclaimed_bytes += call->request.text.size + call->reply.size;
        }
    }
    return counts;
}

/* A call that the caller never heard of did not happen. An early read that runs cannot outlast a pause. */
isolet_status calls_finish(struct calls *calls, bool pausing)
{
    struct call **all = (struct call **)calls->all.data;
    for (size_t i = 0; i < calls->active.size / sizeof(struct call *);) {
        struct call *call = ((struct call **)calls->active.data)[i];
        if (pausing && (call->public.state != ISOLET_CALL_OPEN || (call->flags & ISOLET_TOOL_PAUSES))) {
            call->is_known = true;
            i++;
        } else {
            calls_cancel(calls, call);
        }
    }
    size_t known = 0;
    for (size_t i = 0; i < calls->all.size / sizeof(struct call *); i++) {
        struct call *call = all[i];
        if (call->is_known) {
            all[i] = all[known];
            all[known++] = call;
        }
    }
    calls->run->result.calls = (const isolet_call *const *)all;
    calls->run->result.call_count = known;
    return buffer_check(&calls->events, "the events");
}
