/* Writes the audit log. A line is handed to the system before its reply is sent. */
#include "server/audit.h"

#include "common/support.h"
#include "server/config.h"
#include "server/tenant.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int file = -1;
static uint64_t losses;
static bool is_failing;

bool audit_open(void)
{
    if (!config.audit_path)
        return !config.audits_content || problem("--audit-content needs --audit FILE");
    int opened = strcmp(config.audit_path, "-") == 0
                     ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                     : open(config.audit_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (opened < 0)
        return problem("cannot write to %s: %s", config.audit_path, strerror(errno));
    if (file >= 0)
        close(file);
    file = opened;
    return true;
}

void audit_put(struct evbuffer *line, const char *name, isolet_bytes text)
{
    if (!line || !text.size)
        return;
    evbuffer_add_printf(line, ",\"%s\":", name);
    json_put_string(sink_for(line), text);
}

void audit_put_seconds(struct evbuffer *line, const char *name, double seconds)
{
    if (line)
        evbuffer_add_printf(line, ",\"%s\":%.6f", name, seconds);
}

struct evbuffer *audit_begin(const struct request *request, const char *route)
{
    if (!config.audit_path)
        return NULL;
    char date[32];
    struct tm parts;
    int64_t now = time_read(CLOCK_REALTIME);
    (void)strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&(time_t){now / SECOND}, &parts));
    struct evbuffer *line = evbuffer_new();
    evbuffer_add_printf(line, "{\"time\":\"%s.%03dZ\"", date, (int)(now % SECOND / MILLISECOND));
    if (!request->past_head)
        return line;
    audit_put(line, "tenant", bytes_from(request->caller.tenant ? request->caller.tenant->name : NULL));
    audit_put(line, "request_id", isolet_text(request->head[HEAD_REQUEST_ID]));
    audit_put(line, "trace_id", isolet_text(request->head[HEAD_TRACE]));
    audit_put(line, "method", isolet_text(request_method(request)));
    audit_put(line, "route", bytes_from(route));
    return line;
}

void audit_put_content(struct evbuffer *line, const char *name, isolet_bytes text)
{
    audit_put(config.audits_content ? line : NULL, name, text);
}

void audit_put_flag(struct evbuffer *line, const char *name, bool is_set)
{
    if (line && is_set)
        evbuffer_add_printf(line, ",\"%s\":true", name);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Each tool's name, with the number of its calls that are still open, or of those that are not. */
static void put_tools(struct evbuffer *line, const isolet_result *result, bool are_open)
{
    const char **names = (const char **)allocate_zeroed(result->call_count, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < result->call_count; i++)
        if ((result->calls[i]->state == ISOLET_CALL_OPEN) == are_open)
            names[count++] = result->calls[i]->name;
    qsort((void *)names, count, sizeof *names, compare_names);
    put_text(line, are_open ? ",\"pending\":{" : ",\"tools\":{");
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(names[end], names[first]) == 0)
            end++;
        put_text(line, first ? "," : "");
        json_put_string(sink_for(line), isolet_text(names[first]));
        evbuffer_add_printf(line, ":%zu", end - first);
    }
    put_text(line, "}");
    free((void *)names);
}

void audit_put_calls(struct evbuffer *line, const isolet_result *result)
{
    if (!line)
        return;
    put_tools(line, result, false);
    if (result->outcome == ISOLET_OUTCOME_PAUSED)
        put_tools(line, result, true);
    if (!config.audits_content)
        return;
    put_text(line, ",\"calls\":[");
    for (size_t i = 0; i < result->call_count; i++) {
        put_text(line, i ? ",{" : "{");
        result_put_call(sink_for(line), result->calls[i]);
        put_text(line, "}");
    }
    put_text(line, "]");
}

void audit_end(struct evbuffer *line, enum status status, double seconds)
{
    if (!line)
        return;
    evbuffer_add_printf(line, ",\"status\":%d", status_texts[status].number);
    audit_put(line, "error", isolet_text(status_texts[status].code));
    audit_put_seconds(line, "seconds", seconds);
    put_text(line, "}\n");
    if (is_failing) /* the last line may have been cut short */
        evbuffer_prepend(line, "\n", 1);
    bool is_written = write_all(file, bytes_of(line));
    if (!is_written && !is_failing)
        complain("cannot write to the audit log: %s", strerror(errno));
    is_failing = !is_written;
    losses += is_failing;
    evbuffer_free(line);
}

uint64_t audit_losses(void)
{
    return losses;
}
