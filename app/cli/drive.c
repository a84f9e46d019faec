/* Takes one run to its end for the command line, and reports on it.
 *
 * It asks the run for event after event. When the run has to wait, an event loop waits for a command's
 * answer, more of the source, a signal or the run's own timeout. */
#include "cli/drive.h"

#include "common/support.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* The run that the user is waiting for. */
struct foreground {
    isolet_run *run;
    struct event_base *base;
    struct command_queue queue;
    struct commands commands;
    struct event *source; /* while stdin has more of it */
    int exit_code;
};

/* ---- Signals ---- */

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static _Atomic(isolet_run *) current;
static volatile sig_atomic_t caught;
static int wake_pipe[2];

/* The second signal is for when this process is stuck, as in a write to a pipe that nobody reads. */
static void on_signal(int number)
{
    int error = errno;
    if (caught)
        _exit(EXIT_SIGNAL + number);
    caught = number;
    isolet_run_cancel(
        current); // NOLINT(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): it is safe here
    (void)!write(wake_pipe[1], "", 1);
    errno = error;
}

static void catch_signals(struct sigaction *before)
{
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        sigaction(ending_signals[i], NULL, &before[i]);
        if (before[i].sa_handler != SIG_IGN || ending_signals[i] != SIGHUP) /* nohup */
            sigaction(ending_signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
}

int drive_signal(void)
{
    return caught;
}

int drive_exit_code(int otherwise)
{
    if (caught)
        return EXIT_SIGNAL + caught;
    if (terminal_error() == EPIPE)
        return EXIT_SIGNAL + SIGPIPE;
    if (!terminal_error())
        return otherwise;
    complain("cannot write to stdout: %s", strerror(terminal_error()));
    return EXIT_HOST;
}

/* ---- The loop ---- */

static void on_wake(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
}

static void on_source(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct foreground *self = context;
    char chunk[1 << 16];
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got < 0) {
        complain("cannot read the program from stdin: %s", strerror(errno));
        self->exit_code = EXIT_USAGE;
        return;
    }
    isolet_status status = isolet_run_feed(self->run, (isolet_bytes){chunk, (size_t)got}, got == 0);
    if (status != ISOLET_OK)
        self->exit_code = exit_for_status(status, NULL);
    if (got == 0)
        event_del(self->source);
}

static void wait_for_news(struct foreground *self, double timeout)
{
    struct event *wake = event_new(self->base, wake_pipe[0], EV_READ, on_wake, NULL);
    set_timer(wake, timeout);
    event_base_loop(self->base, EVLOOP_ONCE);
    event_free(wake);
    commands_deliver(&self->commands, self->run);
}

static void handle(struct foreground *self, const isolet_event *event)
{
    switch (event->type) {
    case ISOLET_EVENT_CALL:
    case ISOLET_EVENT_DROP:
        commands_handle(&self->commands, event);
        break;
    case ISOLET_EVENT_OUTPUT:
        terminal_write_guest(event->stream, event->text);
        if (terminal_error())
            isolet_run_cancel(self->run);
        break;
    case ISOLET_EVENT_WAIT:
    case ISOLET_EVENT_SLICE:
        wait_for_news(self, event->type == ISOLET_EVENT_WAIT ? event->timeout : 0);
        break;
    default:
        break;
    }
}

static void loop(struct foreground *self)
{
    while (self->exit_code == EXIT_DONE && !isolet_run_result(self->run)) {
        isolet_event event;
        isolet_status status = isolet_run_next(self->run, &event);
        if (status == ISOLET_OK)
            handle(self, &event);
        else
            self->exit_code = exit_for_status(status, NULL);
    }
    terminal_flush_guest();
}

/* Stdin may be a plain file, which epoll refuses. */
static struct event_base *new_base(void)
{
    struct event_config *config = event_config_new();
    event_config_require_features(config, EV_FEATURE_FDS);
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = must(event_base_new_with_config(config));
    event_config_free(config);
    return base;
}

int drive(isolet_run *run, const struct settings *settings, bool source_from_stdin)
{
    if (pipe2(wake_pipe, O_CLOEXEC) != 0) {
        complain("cannot make a pipe: %s", strerror(errno));
        return EXIT_HOST;
    }
    struct foreground self = {.run = run, .base = new_base()};
    self.commands = (struct commands){.queue = &self.queue,
                                      .base = self.base,
                                      .tools = settings->tools,
                                      .answer_max = settings->limits.message};
    self.source = event_new(self.base, STDIN_FILENO, EV_READ | EV_PERSIST, on_source, &self);
    if (source_from_stdin)
        event_add(self.source, NULL);
    struct sigaction before[COUNT_OF(ending_signals)];
    current = run;
    caught = 0;
    catch_signals(before);

    loop(&self);

    event_free(self.source);
    commands_clear(&self.commands);
    commands_await_all(self.base);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaction(ending_signals[i], &before[i], NULL);
    event_base_free(self.base);
    close(wake_pipe[0]);
    close(wake_pipe[1]);
    return self.exit_code;
}

/* ---- Reports ---- */

/* A program chooses the text of its exceptions, MemoryError's too, so that never goes into our own line. */
void drive_report(const isolet_result *result, const isolet_limits *limits)
{
    if (result->traceback.size) {
        terminal_write_own(ISOLET_STDERR, isolet_text(""));
        terminal_write_guest(ISOLET_STDERR, result->traceback);
        terminal_write_own(ISOLET_STDERR, isolet_text(""));
    }
    /* Output is cut in whole characters, so it may stop a few bytes short of its limit. */
    if (result->truncated && result->out.size + result->err.size + 4 <= limits->output)
        complain("a display past the limit of %" PRIu64 " bytes was dropped; see --max-message",
                 limits->message);
    else if (result->truncated)
        complain("output past the limit of %" PRIu64 " bytes was dropped; see --max-output", limits->output);
    switch (result->outcome) {
    case ISOLET_OUTCOME_OK:
        break;
    case ISOLET_OUTCOME_PAUSED:
        complain("the program called a tool of its session that --tools does not name");
        break;
    case ISOLET_OUTCOME_EXCEPTION:
        if (!result->traceback.size)
            complain("the program exited with code %" PRId64, result->exit_code);
        break;
    case ISOLET_OUTCOME_MEMORY:
        complain("the program needed more than its memory limit of %g MiB", (double)limits->memory / MIB);
        break;
    default:
        complain("%.*s", (int)result->error_message.size, result->error_message.data);
    }
}

/* ---- The timeline of --trace ---- */

enum {
    BAR_WIDTH = 36,
    LABEL_MAX = 40,
};

static int column_at(double seconds, double total)
{
    return (int)fmax(0, fmin(seconds / total * BAR_WIDTH, BAR_WIDTH - 1));
}

static void put_bar(struct evbuffer *out, const isolet_call *call, double total)
{
    double end = call->state == ISOLET_CALL_OPEN ? total : call->end;
    int first = column_at(call->start, total);
    int last = column_at(end, total);
    put_text(out, "|");
    for (int column = 0; column < BAR_WIDTH; column++)
        put_text(out, column < first || column > last ? " " : call->wasted ? "░" : "█");
    evbuffer_add_printf(out, "| %7.1f ms  ", (end - call->start) * 1e3);
}

/* Appends what is between the brackets or braces of `json`. */
static void put_inside(struct evbuffer *out, isolet_bytes json)
{
    if (json.size <= 2)
        return;
    struct evbuffer *whole = evbuffer_new();
    json_put_arguments(sink_for(whole), json);
    put_text(out, evbuffer_get_length(out) ? "," : "");
    evbuffer_add(out, bytes_of(whole).data + 1, bytes_of(whole).size - 2);
    evbuffer_free(whole);
}

static void put_label(struct evbuffer *out, const isolet_call *call)
{
    struct evbuffer *arguments = evbuffer_new();
    put_inside(arguments, call->args);
    put_inside(arguments, call->kwargs);
    isolet_bytes text = bytes_of(arguments);
    size_t shown = text.size < LABEL_MAX ? text.size : LABEL_MAX;
    while (shown < text.size && (text.data[shown] & 0xc0) == 0x80)
        shown++;
    evbuffer_add_printf(out, "%s(%.*s%s)", call->name, (int)shown, text.data, shown < text.size ? "..." : "");
    evbuffer_free(arguments);
}

static const char *remark(const isolet_call *call)
{
    static const char *const states[] = {" unanswered", "", " failed", " cancelled"};
    return call->wasted ? " wasted" : states[call->state];
}

void trace_print(const isolet_result *result)
{
    const isolet_stats *stats = result->stats;
    struct evbuffer *out = evbuffer_new();
    if (result->call_count)
        evbuffer_add_printf(out, "0%*.1f ms\n", BAR_WIDTH - 2, stats->wall * 1e3);
    for (size_t i = 0; i < result->call_count; i++) {
        const isolet_call *call = result->calls[i];
        put_bar(out, call, stats->wall);
        put_label(out, call);
        evbuffer_add_printf(out, "%s%s\n", call->early ? " early" : "", remark(call));
    }
    evbuffer_add_printf(out,
                        "wall %.1f ms, cpu %.1f ms, calls %" PRIu64 "; early reads: %" PRIu64
                        " started, %" PRIu64 " claimed, %" PRIu64 " wasted\n",
                        stats->wall * 1e3, stats->cpu * 1e3, stats->calls, stats->early_started,
                        stats->early_claimed, stats->early_wasted);
    terminal_write_own(ISOLET_STDERR, bytes_of(out));
    evbuffer_free(out);
}
