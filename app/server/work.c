#include "server/work.h"

#include "common/result.h"
#include "common/support.h"
#include "server/memory.h"

#include <inttypes.h>
#include <stdlib.h>

#define SLICE_SECONDS 0.002

static void put_output(struct evbuffer *out, const isolet_event *event)
{
    evbuffer_add_printf(out, "event: output\ndata: {\"stream\":\"%s\",\"text\":",
                        event->stream == ISOLET_STDOUT ? "stdout" : "stderr");
    json_put_string(out, event->text);
    put_text(out, "}\n\n");
}

static void put_pending(struct evbuffer *out, const isolet_result *result)
{
    const char *separator = "";
    put_text(out, "\"pending\":[");
    for (size_t i = 0; result->outcome == ISOLET_OUTCOME_PAUSED && i < result->call_count; i++) {
        if (result->calls[i]->state != ISOLET_CALL_OPEN)
            continue;
        evbuffer_add_printf(out, "%s{\"id\":%" PRIu64 ",", separator, result->calls[i]->id);
        result_put_request(out, result->calls[i]);
        put_text(out, "}");
        separator = ",";
    }
    put_text(out, "],");
}

static struct entry *subject_of(const struct work *work)
{
    return work->made ? work->made : work->entry;
}

static void put_result(struct work *work, const isolet_result *result)
{
    struct evbuffer *out = reply_text(work->reply);
    put_text(out, "{");
    if (*work->ids[ID_SESSION].text)
        evbuffer_add_printf(out, "\"session\":\"%s\",", work->ids[ID_SESSION].text);
    if (result->outcome == ISOLET_OUTCOME_PAUSED)
        evbuffer_add_printf(out, "\"run\":\"%s\",", work->ids[ID_RUN].text);
    put_pending(out, result);
    result_put_members(out, result);
    put_text(out, "}\n");
    work->outcome = result->outcome;
}

static void blame_memory(isolet_result *result, const char *message)
{
    result->outcome = ISOLET_OUTCOME_MEMORY;
    result->error_type = isolet_text("MemoryError");
    result->error_message = isolet_text(message);
    result->traceback = isolet_text("");
    result->exit_code = 1;
}

/* Leaves out all that can be large: the value, the files and the calls' arguments. */
static void put_outline(struct work *work, isolet_result result)
{
    isolet_call *calls = allocate_zeroed(result.call_count, sizeof *calls);
    const isolet_call **list = (const isolet_call **)allocate_zeroed(result.call_count, sizeof *list);
    for (size_t i = 0; i < result.call_count; i++) {
        calls[i] = *result.calls[i];
        calls[i].args = calls[i].kwargs = isolet_text("");
        list[i] = &calls[i];
    }
    result.calls = list;
    result.value = isolet_text("null");
    result.value_is_repr = false;
    result.file_count = result.deleted_count = 0;
    result.rolled_back |= result.outcome == ISOLET_OUTCOME_PAUSED && subject_of(work)->is_session;
    blame_memory(&result, "the result, with its files, is larger than the service has memory to send");
    reply_restart(work->reply, false);
    put_result(work, &result);
    free((void *)list);
    free(calls);
}

static void write_result(struct work *work)
{
    isolet_result result = *isolet_run_result(work->run);
    bool is_paused = result.outcome == ISOLET_OUTCOME_PAUSED;
    struct id named = work->ids[ID_RUN];
    result.rolled_back = result.rolled_back && subject_of(work)->is_session;
    if (work->is_shed && result.outcome == ISOLET_OUTCOME_CANCELLED)
        blame_memory(&result, "the service ran out of memory, and this run had taken the most");
    if (is_paused && !*named.text)
        work->ids[ID_RUN] = id_new();
    work->has_result = true;
    work->stats = *result.stats;
    reply_restart(work->reply, true);
    put_result(work, &result);
    if (reply_is_whole(work->reply))
        return;
    work->ids[ID_RUN] = named;
    work->is_unanswerable = is_paused;
    put_outline(work, result);
}

static enum status status_of_isolated(isolet_isolated_code code)
{
    switch (code) {
    case ISOLET_ISOLATED_OK:
        return STATUS_OK;
    case ISOLET_ISOLATED_INPUT_TOO_LARGE:
        return STATUS_TOO_LARGE;
    case ISOLET_ISOLATED_RUNNER_NOT_PERMITTED:
    case ISOLET_ISOLATED_RUNNER_NOT_BOUND:
        return STATUS_FORBIDDEN;
    case ISOLET_ISOLATED_COMPILER_LIMIT:
    case ISOLET_ISOLATED_CPU_LIMIT:
    case ISOLET_ISOLATED_MEMORY_LIMIT:
    case ISOLET_ISOLATED_CANCELLED:
    case ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE:
    case ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8:
        return STATUS_UNPROCESSABLE;
    case ISOLET_ISOLATED_HOST_FAILURE:
        return STATUS_HOST_FAILURE;
    default:
        return STATUS_BAD_REQUEST;
    }
}

static void write_isolated(struct work *work, const isolet_isolated_reply *isolated)
{
    struct evbuffer *out = reply_text(work->reply);
    work->status = status_of_isolated(isolated->code);
    if (isolated->code == ISOLET_ISOLATED_OK)
        json_put_text(out, isolated->text);
    else
        result_put_refusal(out, isolet_isolated_code_name(isolated->code), isolated->text);
    put_text(out, "\n");
}

static void set_status(struct work *work, enum status status)
{
    work->status = status;
    if (status < STATUS_BAD_REQUEST)
        return;
    reply_release(work->reply);
    work->reply = status_refusal(status);
}

static void end(struct work *work)
{
    struct entry *entry = subject_of(work);
    isolet_run_free(work->run);
    work->run = NULL;
    enum status status = work->is_unanswerable ? state_roll_back(&entry->state) : STATUS_OK;
    if (status != STATUS_OK)
        set_status(work, status);
    reply_seal(work->reply);
    if (entry && entry->state.session)
        entry->state.is_paused = isolet_session_is_paused(entry->state.session);
    if (entry && !entry->is_session && !entry->state.is_paused)
        state_clear(&entry->state);
}

static void begin(struct work *work)
{
    isolet_bytes text = bytes_of(work->body);
    yyjson_doc *body = json_parse(text.size ? text : isolet_text("{}"), "the body");
    evbuffer_drain(work->body, SIZE_MAX);
    set_status(work, body ? work->action(work, yyjson_doc_get_root(body)) : STATUS_BAD_REQUEST);
    yyjson_doc_free(body);
    work->action = NULL;
}

/* Returns whether the run goes on. */
static bool advance(struct work *work)
{
    double until = seconds_now() + SLICE_SECONDS;
    do {
        isolet_status status = isolet_run_next(work->run, &work->event);
        if (status != ISOLET_OK) {
            set_status(work, status_of_failure(status));
            return false;
        }
        if (work->event.type == ISOLET_EVENT_OUTPUT)
            put_output(work->events, &work->event);
    } while (work->event.type == ISOLET_EVENT_OUTPUT && seconds_now() < until);
    if (work->event.type != ISOLET_EVENT_DONE)
        return true;
    if (isolet_isolated_result(work->run))
        write_isolated(work, isolet_isolated_result(work->run));
    else
        write_result(work);
    return false;
}

/* Most runs end in their first slice, which is too short to touch much, so that one is not measured. */
void work_step(struct work *work)
{
    bool is_first = work->action != NULL;
    uint64_t before = is_first ? 0 : memory_touched();
    if (is_first)
        begin(work);
    if (!work->run || work->status >= STATUS_BAD_REQUEST || !advance(work))
        end(work);
    else if (!is_first)
        work->touched += memory_touched() - before;
}
