#include "common/process.h"

#include "common/support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RUNNING_MAX = 256,
    ERROR_TAIL = 4096,
    STREAMS = 3,
};

struct process {
    TAILQ_ENTRY(process) waiting_link;
    struct process_request request;
    struct process_outcome outcome;
    pid_t pid; /* 0 while it waits its turn, -1 if it could not be started */
    struct event *streams[STREAMS];
    struct event *exit;
};

static TAILQ_HEAD(, process) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static unsigned running;

static void close_stream(struct process *process, int stream)
{
    if (!process->streams[stream])
        return;
    int fd = event_get_fd(process->streams[stream]);
    event_free(process->streams[stream]);
    process->streams[stream] = NULL;
    close(fd);
}

static void close_streams(struct process *process)
{
    for (int stream = 0; stream < STREAMS; stream++)
        close_stream(process, stream);
}

static void stop(struct process *process)
{
    if (process->pid > 0)
        kill(-process->pid, SIGKILL);
    close_streams(process);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct process *process = context;
    bool failed = evbuffer_write(process->request.input, fd) < 0 && errno != EAGAIN;
    if (failed || !evbuffer_get_length(process->request.input))
        close_stream(process, STDIN_FILENO);
}

/* Returns whether there may be more to read at once. */
static bool read_stream(struct process *process, int stream)
{
    if (!process->streams[stream])
        return false;
    char chunk[1 << 16];
    struct evbuffer *kept = stream == STDOUT_FILENO ? process->outcome.out : process->outcome.err;
    ssize_t got = read(event_get_fd(process->streams[stream]), chunk, sizeof chunk);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            close_stream(process, stream);
        return false;
    }
    evbuffer_add(kept, chunk, (size_t)got);
    size_t size = evbuffer_get_length(kept);
    if (stream == STDERR_FILENO && size > ERROR_TAIL)
        evbuffer_drain(kept, size - ERROR_TAIL);
    if (stream == STDOUT_FILENO && size > process->request.output_max) {
        process->outcome.overflowed = true;
        stop(process);
    }
    return got == sizeof chunk;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct process *process = context;
    struct event *out = process->streams[STDOUT_FILENO];
    read_stream(process, out && event_get_fd(out) == fd ? STDOUT_FILENO : STDERR_FILENO);
}

static int spawn(const struct process_request *request, const int *child_ends, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < STREAMS; stream++)
        posix_spawn_file_actions_adddup2(&actions, child_ends[stream], stream);
    posix_spawn_file_actions_addchdir_np(&actions, request->folder);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int error = posix_spawnp(pid, request->argv[0], &actions, &attributes, request->argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Returns the child's end of a new pipe, or -1. */
static int open_stream(struct process *process, int stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    bool writes = stream == STDIN_FILENO;
    evutil_make_socket_nonblocking(ends[writes]);
    process->streams[stream] = event_new(event_get_base(process->exit), ends[writes],
                                         (short)((writes ? EV_WRITE : EV_READ) | EV_PERSIST),
                                         writes ? on_writable : on_readable, process);
    event_add(process->streams[stream], NULL);
    return ends[!writes];
}

static void launch(struct process *process)
{
    int child_ends[STREAMS];
    int opened = 0;
    running++;
    event_add(process->exit, NULL);
    while (opened < STREAMS && (child_ends[opened] = open_stream(process, opened)) >= 0)
        opened++;
    process->outcome.start_error =
        opened < STREAMS ? errno : spawn(&process->request, child_ends, &process->pid);
    while (opened--)
        close(child_ends[opened]);
    if (process->outcome.start_error) {
        process->pid = -1;
        event_active(process->exit, EV_SIGNAL, 1);
    }
}

static void destroy(struct process *process)
{
    close_streams(process);
    event_free(process->exit);
    evbuffer_free(process->request.input);
    evbuffer_free(process->outcome.out);
    evbuffer_free(process->outcome.err);
    free(process);
}

/* The exit ends a call, not the end of the output: something left in the background may hold the pipes. */
static void on_child_signal(evutil_socket_t number, short what, void *context)
{
    (void)number;
    (void)what;
    struct process *process = context;
    if (process->pid > 0 && waitpid(process->pid, &process->outcome.status, WNOHANG) == 0)
        return;
    process->pid = -1;
    while (read_stream(process, STDOUT_FILENO))
        continue;
    read_stream(process, STDERR_FILENO);
    if (process->request.ended)
        process->request.ended(process->request.context, &process->outcome);
    destroy(process);
    running--;
    struct process *next = TAILQ_FIRST(&waiting);
    if (next) {
        TAILQ_REMOVE(&waiting, next, waiting_link);
        launch(next);
    }
}

struct process *process_start(struct event_base *base, const struct process_request *request)
{
    struct process *process = allocate(sizeof *process);
    *process = (struct process){
        .request = *request,
        .outcome = {.out = evbuffer_new(), .err = evbuffer_new()},
        .exit = evsignal_new(base, SIGCHLD, on_child_signal, process),
    };
    if (running < RUNNING_MAX)
        launch(process);
    else
        TAILQ_INSERT_TAIL(&waiting, process, waiting_link);
    return process;
}

void process_kill(struct process *process)
{
    process->request.ended = NULL;
    stop(process);
    if (process->pid == 0) {
        TAILQ_REMOVE(&waiting, process, waiting_link);
        destroy(process);
    }
}

void process_await_all(struct event_base *base)
{
    while (running)
        event_base_loop(base, EVLOOP_ONCE);
}
