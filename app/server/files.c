/* A session's files. Only a turn can change them, since a replay must do the same. So an upload or a deletion
 * is a turn with no source. */
#include "server/files.h"

#include "common/support.h"
#include "server/audit.h"

#include <event2/http.h>
#include <pthread.h>
#include <stdlib.h>

/* A guest wrote it, so no browser may show it as a page of the service. */
#define FILE_HEADERS "Content-Type: application/octet-stream\r\nContent-Disposition: attachment\r\n"

enum { PIECE = 64 << 10 };

static enum status unescape_path(struct work *work)
{
    size_t size;
    char *plain = must(evhttp_uridecode(work->path, false, &size));
    free(work->path);
    work->path = plain;
    audit_put_content(work->audit, "path", (isolet_bytes){plain, size});
    return strlen(plain) == size || problem("the path must not hold a NUL character") ? STATUS_OK
                                                                                      : STATUS_BAD_REQUEST;
}

/* ---- Reading ---- */

static void put_member(struct evbuffer *out, const char *name, void (*put)(struct sink, isolet_bytes),
                       isolet_bytes value)
{
    evbuffer_add_printf(out, "{\"%s\":", name);
    put(sink_for(out), value);
    put_text(out, "}\n");
}

enum status action_list_files(struct work *work, yyjson_val *body UNUSED)
{
    isolet_buffer list = {0};
    struct state *state = &work->entry->state;
    enum status status = state_unshelve(state) ?: status_of(isolet_session_files(state->session, &list));
    if (status == STATUS_OK)
        put_member(reply_text(work->reply), "files", json_put_text, (isolet_bytes){list.data, list.size});
    isolet_buffer_free(&list);
    return status;
}

static void put_as_json(struct evbuffer *out, isolet_bytes content)
{
    put_member(out, "content", json_put_content, content);
}

static void put_as_it_is(struct evbuffer *out, isolet_bytes content)
{
    for (size_t at = 0; at < content.size; at += PIECE)
        evbuffer_add(out, content.data + at, size_min(content.size - at, PIECE));
}

/* A file is copied whole, and its holes cost nothing until then, so a tenant has only one copied at a time.
 */
static enum status read_into_reply(struct work *work, const char *path,
                                   void (*put)(struct evbuffer *, isolet_bytes))
{
    isolet_buffer content = {0};
    enum status status = state_unshelve(&work->entry->state);
    if (status != STATUS_OK)
        return status;
    pthread_mutex_lock(&work->tenant->copying);
    isolet_status outcome = isolet_session_read(work->entry->state.session, path, &content);
    status = status_of(outcome);
    if (status == STATUS_OK)
        put(reply_text(work->reply), (isolet_bytes){content.data, content.size});
    isolet_buffer_free(&content);
    pthread_mutex_unlock(&work->tenant->copying);
    return outcome == ISOLET_E_ARGUMENT ? STATUS_NOT_FOUND : status;
}

enum status action_read_file(struct work *work, yyjson_val *body)
{
    yyjson_val *path;
    if (!json_fields(body, "", (struct json_field[]){{"path", JSON_NAME, &path, true}, {0}}))
        return STATUS_BAD_REQUEST;
    audit_put_content(work->audit, "path", json_bytes(path));
    return read_into_reply(work, yyjson_get_str(path), put_as_json);
}

enum status action_download(struct work *work, yyjson_val *body UNUSED)
{
    work->headers = FILE_HEADERS;
    return unescape_path(work) ?: read_into_reply(work, work->path, put_as_it_is);
}

/* ---- Changing ---- */

/* Even with no source, what earlier turns left may run, as a finalizer does. */
static enum status conclude(struct work *work, const isolet_result *result)
{
    work->headers = "";
    work->is_unanswerable = result->outcome == ISOLET_OUTCOME_PAUSED;
    if (!result->rolled_back && !work->is_unanswerable)
        return STATUS_NO_CONTENT;
    isolet_bytes why =
        work->is_unanswerable ? LITERAL("the session called one of your tools") : result->error_message;
    problem("the file could not be changed: %.*s", (int)size_min(why.size, 500), why.data);
    return work->shedding ? STATUS_OVERLOADED : STATUS_CONFLICT;
}

static enum status start_turn(struct work *work, uint32_t flags)
{
    struct state *state = &work->entry->state;
    isolet_run_options options;
    isolet_limits limits;
    enum status status = state_options(state, &options) ?: state_limits(state, NULL, &limits);
    if (status != STATUS_OK)
        return status;
    options.flags |= flags;
    options.files = &(isolet_file){work->path, flags ? LITERAL("") : bytes_of(work->body)};
    options.file_count = 1;
    options.limits = &limits;
    work->conclude = conclude;
    work->touched_here = options.files->content.size;
    return status_of(isolet_session_start(state->session, &options, &work->run));
}

enum status action_upload(struct work *work, yyjson_val *body UNUSED)
{
    return unescape_path(work) ?: work_ready_turn(work, NULL) ?: start_turn(work, 0);
}

static void put_nothing(struct evbuffer *out UNUSED, isolet_bytes content UNUSED)
{
}

/* It finds just the files that a download does. */
enum status action_delete_file(struct work *work, yyjson_val *body UNUSED)
{
    return unescape_path(work) ?: work_ready_turn(work, NULL) ?: read_into_reply(work, work->path, put_nothing)
           ?: start_turn(work, ISOLET_RUN_DELETES_FILES);
}
