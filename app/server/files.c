/* A session's files. Only a turn can change them, since a replay must do the same. So an upload is a turn
 * with no source, and a deletion is a turn of one line. */
#include "server/files.h"

#include "common/support.h"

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
    return read_into_reply(work, yyjson_get_str(path), put_as_json);
}

enum status action_download(struct work *work, yyjson_val *body UNUSED)
{
    work->headers = FILE_HEADERS;
    return unescape_path(work) ?: read_into_reply(work, work->path, put_as_it_is);
}

/* ---- Changing ---- */

static enum status conclude(struct work *work, const isolet_result *result)
{
    work->headers = "";
    if (result->outcome == ISOLET_OUTCOME_OK)
        return STATUS_NO_CONTENT;
    problem("the file could not be changed: %.*s", (int)size_min(result->error_message.size, 500),
            result->error_message.data);
    return STATUS_CONFLICT;
}

static enum status start_turn(struct work *work, isolet_bytes source, const isolet_file *file)
{
    struct state *state = &work->entry->state;
    isolet_run_options options;
    isolet_limits limits;
    enum status status = state_options(state, &options) ?: state_limits(state, NULL, &limits);
    if (status != STATUS_OK)
        return status;
    options.source = source;
    options.files = file;
    options.file_count = file != NULL;
    options.limits = &limits;
    options.returns = ISOLET_RETURNS_BRIEF; /* the only one that costs little under every image */
    work->conclude = conclude;
    return status_of(isolet_session_start(state->session, &options, &work->run));
}

enum status action_upload(struct work *work, yyjson_val *body UNUSED)
{
    enum status status = unescape_path(work) ?: work_ready_turn(work, NULL);
    work->touched_here = evbuffer_get_length(work->body);
    return status ?: start_turn(work, LITERAL(""), &(isolet_file){work->path, bytes_of(work->body)});
}

static enum status check_listed(isolet_session *session, const char *path)
{
    isolet_buffer list;
    enum status status = status_of(isolet_session_files(session, &list));
    if (status != STATUS_OK)
        return status;
    yyjson_doc *files = json_parse((isolet_bytes){list.data, list.size}, "the list of files");
    bool is_listed = yyjson_obj_get(yyjson_doc_get_root(files), path) != NULL;
    yyjson_doc_free(files);
    isolet_buffer_free(&list);
    return is_listed || problem("the session has no file \"%.200s\"", path) ? STATUS_OK : STATUS_NOT_FOUND;
}

/* The line leaves no name behind, and holds the path only as escapes. */
enum status action_delete_file(struct work *work, yyjson_val *body UNUSED)
{
    enum status status = unescape_path(work) ?: work_ready_turn(work, NULL) ?: check_listed(work->entry->state.session, work->path);
    if (status != STATUS_OK)
        return status;
    struct evbuffer *source = evbuffer_new();
    put_text(source, "__import__('posix').unlink(b'/workspace/");
    for (const char *at = work->path; *at; at++)
        evbuffer_add_printf(source, "\\x%02x", (unsigned char)*at);
    put_text(source, "')");
    status = start_turn(work, bytes_of(source), NULL);
    evbuffer_free(source);
    return status;
}
