#include "common/calls.h"

#include "common/json.h"
#include "common/process.h"
#include "common/result.h"
#include "common/support.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

struct call {
    LIST_ENTRY(call) link;
    struct calls *owner;
    uint64_t id;
    char *name;
    struct process *process; /* NULL once there is an answer */
    bool failed;
    struct evbuffer *answer; /* JSON, or the message of the failure */
};

static isolet_bytes trimmed(struct evbuffer *buffer)
{
    isolet_bytes text = bytes_of(buffer);
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Only the last line of stderr crosses: the lines before it tend to be a traceback of the host. */
static bool explain_exit(const char *name, const struct process_outcome *outcome)
{
    isolet_bytes text = trimmed(outcome->err);
    const char *newline = memrchr(text.data, '\n', text.size);
    const char *line = newline ? newline + 1 : text.data;
    if (WIFSIGNALED(outcome->status))
        return problem("the command of tool '%s' was ended by signal %d", name, WTERMSIG(outcome->status));
    if (!text.size)
        return problem("the command of tool '%s' exited with code %d", name, WEXITSTATUS(outcome->status));
    return problem("%.*s", (int)(text.data + text.size - line), line);
}

static bool take_answer(struct call *call, const struct process_outcome *outcome)
{
    if (outcome->start_error)
        return problem("the command of tool '%s' cannot be started: %s", call->name,
                       strerror(outcome->start_error));
    if (outcome->overflowed)
        return problem("the answer of tool '%s' is larger than the message limit of %" PRIu64 " bytes",
                       call->name, call->owner->answer_max);
    if (outcome->status != 0)
        return explain_exit(call->name, outcome);
    isolet_bytes text = trimmed(outcome->out);
    yyjson_doc *document = json_parse_value(text.size ? text : isolet_text("null"), "its answer");
    if (!document)
        return problem("tool '%s' failed: %s", call->name, problem_text());
    json_put_parsed(call->answer, yyjson_doc_get_root(document));
    yyjson_doc_free(document);
    return true;
}

static void on_ended(void *context, const struct process_outcome *outcome)
{
    struct call *call = context;
    call->process = NULL;
    call->failed = !take_answer(call, outcome);
    if (call->failed)
        put_text(call->answer, problem_text());
    if (call->owner->ready)
        call->owner->ready(call->owner->context);
}

static void start(struct calls *calls, const isolet_call *asked)
{
    struct call *call = allocate(sizeof *call);
    *call = (struct call){
        .owner = calls, .id = asked->id, .name = must(strdup(asked->name)), .answer = evbuffer_new()};
    LIST_INSERT_HEAD(&calls->all, call, link);
    struct process_request request = {
        .argv = calls->tools->commands[asked->tool],
        .folder = calls->tools->folder,
        .input = evbuffer_new(),
        .output_max = calls->answer_max,
        .ended = on_ended,
        .context = call,
    };
    put_text(request.input, "{");
    result_put_request(request.input, asked);
    put_text(request.input, "}\n");
    call->process = process_start(calls->base, &request);
}

static void discard(struct call *call)
{
    if (call->process)
        process_kill(call->process);
    LIST_REMOVE(call, link);
    evbuffer_free(call->answer);
    free(call->name);
    free(call);
}

void calls_handle(struct calls *calls, const isolet_event *event)
{
    if (event->type == ISOLET_EVENT_CALL) {
        start(calls, event->call);
        return;
    }
    struct call *call = LIST_FIRST(&calls->all);
    while (call && call->id != event->call->id)
        call = LIST_NEXT(call, link);
    if (call)
        discard(call);
}

/* An answer that the run refuses would leave the call open for ever, so it becomes a failure. */
static void deliver(struct call *call, isolet_run *run)
{
    if (!call->failed && isolet_run_answer(run, call->id, bytes_of(call->answer)) == ISOLET_OK)
        return;
    if (!call->failed) {
        evbuffer_drain(call->answer, SIZE_MAX);
        put_text(call->answer, isolet_last_error());
    }
    isolet_run_fail(run, call->id, bytes_of(call->answer));
}

bool calls_deliver(struct calls *calls, isolet_run *run)
{
    bool any = false;
    for (struct call *call = LIST_FIRST(&calls->all), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        if (call->process)
            continue;
        deliver(call, run);
        discard(call);
        any = true;
    }
    return any;
}

void calls_clear(struct calls *calls)
{
    for (struct call *call = LIST_FIRST(&calls->all), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        discard(call);
    }
}
