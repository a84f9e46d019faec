#include "cli/drive.h"

#include "common/calls.h"
#include "common/cli.h"
#include "common/process.h"
#include "common/support.h"
#include "common/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

struct driver {
    isolet_run *run;
    struct event_base *base;
    struct calls calls;
    struct event *source; /* while stdin has more of it */
    int exit_code;
};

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

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    (void)context;
}

static void on_source(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct driver *driver = context;
    char chunk[1 << 16];
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got < 0) {
        complain("cannot read the program from stdin: %s", strerror(errno));
        driver->exit_code = EXIT_USAGE;
        return;
    }
    isolet_status status = isolet_run_feed(driver->run, (isolet_bytes){chunk, (size_t)got}, got == 0);
    if (status != ISOLET_OK)
        driver->exit_code = exit_for_status(status, NULL);
    if (got == 0)
        event_del(driver->source);
}

static void wait_for_news(struct driver *driver, double timeout)
{
    struct event *wake = event_new(driver->base, wake_pipe[0], EV_READ, on_wake, NULL);
    set_timer(wake, timeout);
    event_base_loop(driver->base, EVLOOP_ONCE);
    event_free(wake);
    calls_deliver(&driver->calls, driver->run);
}

static void handle(struct driver *driver, const isolet_event *event)
{
    switch (event->type) {
    case ISOLET_EVENT_CALL:
    case ISOLET_EVENT_DROP:
        calls_handle(&driver->calls, event);
        break;
    case ISOLET_EVENT_OUTPUT:
        terminal_write_guest(event->stream, event->text);
        if (terminal_error())
            isolet_run_cancel(driver->run);
        break;
    case ISOLET_EVENT_WAIT:
    case ISOLET_EVENT_SLICE:
        wait_for_news(driver, event->type == ISOLET_EVENT_WAIT ? event->timeout : 0);
        break;
    default:
        break;
    }
}

static void loop(struct driver *driver)
{
    while (driver->exit_code == EXIT_DONE && !isolet_run_result(driver->run)) {
        isolet_event event;
        isolet_status status = isolet_run_next(driver->run, &event);
        if (status == ISOLET_OK)
            handle(driver, &event);
        else
            driver->exit_code = exit_for_status(status, NULL);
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
    struct driver driver = {.run = run, .base = new_base()};
    driver.calls =
        (struct calls){.base = driver.base, .tools = settings->tools, .answer_max = settings->limits.message};
    driver.source = event_new(driver.base, STDIN_FILENO, EV_READ | EV_PERSIST, on_source, &driver);
    if (source_from_stdin)
        event_add(driver.source, NULL);
    struct sigaction before[COUNT_OF(ending_signals)];
    current = run;
    caught = 0;
    catch_signals(before);

    loop(&driver);

    event_free(driver.source);
    calls_clear(&driver.calls);
    process_await_all(driver.base);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaction(ending_signals[i], &before[i], NULL);
    event_base_free(driver.base);
    close(wake_pipe[0]);
    close(wake_pipe[1]);
    return driver.exit_code;
}

/* A program chooses the text of its exceptions, MemoryError's too, so that never goes into our own line. */
void report_failure(const isolet_result *result, const isolet_limits *limits)
{
    if (result->traceback.size) {
        terminal_write_own(ISOLET_STDERR, isolet_text(""));
        terminal_write_guest(ISOLET_STDERR, result->traceback);
        terminal_write_own(ISOLET_STDERR, isolet_text(""));
    }
    if (result->truncated)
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
