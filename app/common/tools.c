/* Tools that are declared in JSON, and the commands that answer their calls.
 *
 * Each call of a --tools command starts one child process, which reads the call on stdin and prints its
 * answer. The event loop watches its pipes and its exit, so many go on side by side. One thread uses them
 * all. */
#include "common/tools.h"

#include "common/support.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Declarations ---- */

static bool declare(isolet_tools *tools, yyjson_val *entry, size_t index, bool is_command)
{
    struct {
        yyjson_val *name, *early, *awaitable, *final, *validate, *signature, *description, *command;
    } given;
    const struct json_field fields[] = {
        {"name", JSON_NAME, &given.name, true},
        {"early", JSON_BOOLEAN, &given.early, false},
        {"async", JSON_BOOLEAN, &given.awaitable, false},
        {"final", JSON_BOOLEAN, &given.final, false},
        {"validate", JSON_BOOLEAN, &given.validate, false},
        {"signature", JSON_NAME, &given.signature, false},
        {"description", JSON_NAME, &given.description, false},
        {is_command ? "command" : NULL, JSON_ANY, &given.command, true},
        {0},
    };
    char where[32];
    (void)snprintf(where, sizeof where, "tools[%zu]", index);
    if (!json_fields(entry, where, fields))
        return false;
    isolet_tool tool = ISOLET_TOOL_INIT;
    tool.name = yyjson_get_str(given.name);
    tool.signature = yyjson_get_str(given.signature);
    tool.description = yyjson_get_str(given.description);
    tool.flags = (yyjson_is_true(given.early) ? ISOLET_TOOL_EARLY : 0) |
                 (yyjson_is_true(given.awaitable) ? ISOLET_TOOL_AWAITABLE : 0) |
                 (yyjson_is_true(given.final) ? ISOLET_TOOL_FINAL : 0) |
                 (yyjson_is_true(given.validate) ? ISOLET_TOOL_VALIDATES : 0) |
                 (is_command ? 0 : ISOLET_TOOL_PAUSES);
    return isolet_tools_add(tools, &tool) == ISOLET_OK || problem("%s: %s", where, isolet_last_error());
}

static bool declare_all(isolet_tools *tools, yyjson_val *list, bool are_commands)
{
    if (yyjson_arr_size(list) > TOOLS_MAX)
        return problem("tools may list at most %d tools", TOOLS_MAX);
    yyjson_arr_iter entries = yyjson_arr_iter_with(list);
    for (yyjson_val *entry; (entry = yyjson_arr_iter_next(&entries));)
        if (!declare(tools, entry, entries.idx - 1, are_commands))
            return false;
    return true;
}

bool toolset_extend(const struct toolset *set, yyjson_val *callers, isolet_tools **out)
{
    isolet_tools *tools;
    if (isolet_tools_new(&tools) != ISOLET_OK)
        return problem("%s", isolet_last_error());
    if (!declare_all(tools, set ? yyjson_doc_get_root(set->document) : NULL, true) ||
        !declare_all(tools, callers, false)) {
        isolet_tools_free(tools);
        return false;
    }
    *out = tools;
    return true;
}

static bool read_command(struct toolset *set, yyjson_val *entry)
{
    yyjson_val *command = yyjson_obj_get(entry, "command");
    size_t index = set->count++;
    char **argv = set->argvs[index] = (char **)allocate_zeroed(yyjson_arr_size(command) + 1, sizeof *argv);
    bool valid = yyjson_arr_size(command) > 0;
    yyjson_arr_iter words = yyjson_arr_iter_with(command);
    for (yyjson_val *word; (word = yyjson_arr_iter_next(&words));) {
        valid = valid && json_expect(word, JSON_NAME, "");
        *argv++ = (char *)yyjson_get_str(word);
    }
    return valid ||
           problem("tools[%zu].command must be an array of strings, such as [\"python3\", \"tool.py\"]; "
                   "no shell is used",
                   index);
}

static bool read_commands(struct toolset *set)
{
    yyjson_val *list = yyjson_doc_get_root(set->document);
    if (!yyjson_is_arr(list))
        return problem("it must be an array, such as [{\"name\": \"rate\", \"command\": [\"./rate\"]}]");
    if (!toolset_extend(set, NULL, &set->declared))
        return false;
    set->argvs = (char ***)allocate_zeroed(yyjson_arr_size(list), sizeof *set->argvs);
    yyjson_arr_iter entries = yyjson_arr_iter_with(list);
    for (yyjson_val *entry; (entry = yyjson_arr_iter_next(&entries));)
        if (!read_command(set, entry))
            return false;
    return true;
}

/* A pipe, such as a shell's <(...), is in no folder. */
static char *folder_of(const char *path)
{
    char *real = realpath(path, NULL);
    char *folder = must(strdup(real ? dirname(real) : "."));
    free(real);
    return folder;
}

bool toolset_load(const char *path, struct toolset **out)
{
    yyjson_doc *document = json_parse_file(path, 16 * MIB);
    if (!document)
        return false;
    struct toolset *set = allocate(sizeof *set);
    *set = (struct toolset){.document = document, .folder = folder_of(path)};
    if (!read_commands(set)) {
        toolset_free(set);
        return problem("%s: %s", path, problem_text());
    }
    *out = set;
    return true;
}

void toolset_free(struct toolset *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->count; i++)
        free((void *)set->argvs[i]);
    free((void *)set->argvs);
    free(set->folder);
    isolet_tools_free(set->declared);
    yyjson_doc_free(set->document);
    free(set);
}

/* ---- Child processes ---- */

enum {
    RUNNING_MAX = 256,
    ERROR_TAIL = 4096,
    STREAMS = 3,
};

struct child_outcome {
    int start_error; /* an errno if it could not be started */
    bool overflowed; /* it was killed for writing too much */
    int status;      /* as from waitpid */
    struct evbuffer *out;
    struct evbuffer *err; /* only the end of it */
};

struct child_plan {
    struct command_queue *queue;
    char *const *argv;
    const char *folder;
    struct evbuffer *input; /* the process takes it over */
    uint64_t output_max;
    /* Called once, from the loop. The outcome is lent, and the process is gone afterwards. */
    void (*ended)(void *context, const struct child_outcome *outcome);
    void *context;
};

struct child {
    TAILQ_ENTRY(child) waiting_link;
    struct child_plan plan;
    struct child_outcome outcome;
    pid_t pid; /* 0 while it waits its turn, -1 if it could not be started */
    struct event *streams[STREAMS];
    struct event *exit;
};

static unsigned running; /* of every queue */

static void close_stream(struct child *child, int stream)
{
    if (!child->streams[stream])
        return;
    int fd = event_get_fd(child->streams[stream]);
    event_free(child->streams[stream]);
    child->streams[stream] = NULL;
    close(fd);
}

static void close_streams(struct child *child)
{
    for (int stream = 0; stream < STREAMS; stream++)
        close_stream(child, stream);
}

static void child_stop(struct child *child)
{
    if (child->pid > 0)
        kill(-child->pid, SIGKILL);
    close_streams(child);
}

static void on_writable(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct child *child = context;
    bool failed = evbuffer_write(child->plan.input, fd) < 0 && errno != EAGAIN;
    if (failed || !evbuffer_get_length(child->plan.input))
        close_stream(child, STDIN_FILENO);
}

/* Returns whether there may be more to read at once. */
static bool read_stream(struct child *child, int stream)
{
    if (!child->streams[stream])
        return false;
    char chunk[1 << 16];
    struct evbuffer *kept = stream == STDOUT_FILENO ? child->outcome.out : child->outcome.err;
    ssize_t got = read(event_get_fd(child->streams[stream]), chunk, sizeof chunk);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            close_stream(child, stream);
        return false;
    }
    evbuffer_add(kept, chunk, (size_t)got);
    size_t size = evbuffer_get_length(kept);
    if (stream == STDERR_FILENO && size > ERROR_TAIL)
        evbuffer_drain(kept, size - ERROR_TAIL);
    if (stream == STDOUT_FILENO && size > child->plan.output_max) {
        child->outcome.overflowed = true;
        child_stop(child);
    }
    return got == sizeof chunk;
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct child *child = context;
    struct event *out = child->streams[STDOUT_FILENO];
    read_stream(child, out && event_get_fd(out) == fd ? STDOUT_FILENO : STDERR_FILENO);
}

static int child_spawn(const struct child_plan *plan, const int *child_ends, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < STREAMS; stream++)
        posix_spawn_file_actions_adddup2(&actions, child_ends[stream], stream);
    posix_spawn_file_actions_addchdir_np(&actions, plan->folder);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int error = posix_spawnp(pid, plan->argv[0], &actions, &attributes, plan->argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Returns the child's end of a new pipe, or -1. */
static int open_stream(struct child *child, int stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    bool writes = stream == STDIN_FILENO;
    evutil_make_socket_nonblocking(ends[writes]);
    child->streams[stream] = event_new(event_get_base(child->exit), ends[writes],
                                       (short)((writes ? EV_WRITE : EV_READ) | EV_PERSIST),
                                       writes ? on_writable : on_readable, child);
    event_add(child->streams[stream], NULL);
    return ends[!writes];
}

static void child_launch(struct child *child)
{
    int child_ends[STREAMS];
    int opened = 0;
    running++;
    child->plan.queue->running++;
    event_add(child->exit, NULL);
    while (opened < STREAMS && (child_ends[opened] = open_stream(child, opened)) >= 0)
        opened++;
    child->outcome.start_error =
        opened < STREAMS ? errno : child_spawn(&child->plan, child_ends, &child->pid);
    while (opened--)
        close(child_ends[opened]);
    if (child->outcome.start_error) {
        child->pid = -1;
        event_active(child->exit, EV_SIGNAL, 1);
    }
}

static void child_free(struct child *child)
{
    close_streams(child);
    event_free(child->exit);
    evbuffer_free(child->plan.input);
    evbuffer_free(child->outcome.out);
    evbuffer_free(child->outcome.err);
    free(child);
}

/* The exit ends a call, not the end of the output: something left in the background may hold the pipes. */
static void on_child_signal(evutil_socket_t number UNUSED, short what UNUSED, void *context)
{
    struct child *child = context;
    if (child->pid > 0 && waitpid(child->pid, &child->outcome.status, WNOHANG) == 0)
        return;
    child->pid = -1;
    while (read_stream(child, STDOUT_FILENO))
        continue;
    read_stream(child, STDERR_FILENO);
    if (child->plan.ended)
        child->plan.ended(child->plan.context, &child->outcome);
    struct command_queue *queue = child->plan.queue;
    child_free(child);
    running--;
    queue->running--;
    struct child *next = TAILQ_FIRST(&queue->waiting);
    if (next) {
        TAILQ_REMOVE(&queue->waiting, next, waiting_link);
        child_launch(next);
    }
}

/* Starts a program without a shell. While very many are running, it waits its turn. */
static struct child *child_start(struct event_base *base, const struct child_plan *plan)
{
    struct child *child = allocate(sizeof *child);
    *child = (struct child){
        .plan = *plan,
        .outcome = {.out = evbuffer_new(), .err = evbuffer_new()},
        .exit = evsignal_new(base, SIGCHLD, on_child_signal, child),
    };
    if (TAILQ_EMPTY(&plan->queue->waiting))
        TAILQ_INIT(&plan->queue->waiting);
    if (plan->queue->running < RUNNING_MAX)
        child_launch(child);
    else
        TAILQ_INSERT_TAIL(&plan->queue->waiting, child, waiting_link);
    return child;
}

/* Kills the process and whatever it started. `ended` is not called. */
static void child_kill(struct child *child)
{
    child->plan.ended = NULL;
    child_stop(child);
    if (child->pid == 0) {
        TAILQ_REMOVE(&child->plan.queue->waiting, child, waiting_link);
        child_free(child);
    }
}

void commands_await_all(struct event_base *base)
{
    while (running)
        event_base_loop(base, EVLOOP_ONCE);
}

/* ---- A run's commands ---- */

struct tool_command {
    LIST_ENTRY(tool_command) link;
    struct commands *owner;
    uint64_t id;
    char *name;
    struct child *child; /* NULL once there is an answer */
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
static bool explain_exit(const char *name, const struct child_outcome *outcome)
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

static bool take_answer(struct tool_command *command, const struct child_outcome *outcome)
{
    if (outcome->start_error)
        return problem("the command of tool '%s' cannot be started: %s", command->name,
                       strerror(outcome->start_error));
    if (outcome->overflowed)
        return problem("the answer of tool '%s' is larger than the message limit of %" PRIu64 " bytes",
                       command->name, command->owner->answer_max);
    if (outcome->status != 0)
        return explain_exit(command->name, outcome);
    isolet_bytes text = trimmed(outcome->out);
    yyjson_doc *document = json_parse_value(text.size ? text : isolet_text("null"), "its answer");
    if (!document)
        return problem("tool '%s' failed: %s", command->name, problem_text());
    json_put_parsed(sink_for(command->answer), yyjson_doc_get_root(document));
    yyjson_doc_free(document);
    return true;
}

static void on_ended(void *context, const struct child_outcome *outcome)
{
    struct tool_command *command = context;
    command->child = NULL;
    command->failed = !take_answer(command, outcome);
    if (command->failed)
        put_text(command->answer, problem_text());
    if (command->owner->ready)
        command->owner->ready(command->owner->context);
}

static void start_command(struct commands *commands, const isolet_call *asked)
{
    struct tool_command *command = allocate(sizeof *command);
    *command = (struct tool_command){
        .owner = commands, .id = asked->id, .name = must(strdup(asked->name)), .answer = evbuffer_new()};
    LIST_INSERT_HEAD(&commands->all, command, link);
    struct child_plan plan = {
        .queue = commands->queue,
        .argv = commands->tools->argvs[asked->tool],
        .folder = commands->tools->folder,
        .input = evbuffer_new(),
        .output_max = commands->answer_max,
        .ended = on_ended,
        .context = command,
    };
    put_text(plan.input, "{");
    result_put_call(sink_for(plan.input), asked);
    put_text(plan.input, "}\n");
    command->child = child_start(commands->base, &plan);
}

static void discard_command(struct tool_command *command)
{
    if (command->child)
        child_kill(command->child);
    LIST_REMOVE(command, link);
    evbuffer_free(command->answer);
    free(command->name);
    free(command);
}

void commands_handle(struct commands *commands, const isolet_event *event)
{
    if (event->type == ISOLET_EVENT_CALL) {
        start_command(commands, event->call);
        return;
    }
    struct tool_command *command = LIST_FIRST(&commands->all);
    while (command && command->id != event->call->id)
        command = LIST_NEXT(command, link);
    if (command)
        discard_command(command);
}

/* An answer that the run refuses would leave the call open for ever, so it becomes a failure. */
static void deliver_answer(struct tool_command *command, isolet_run *run)
{
    if (!command->failed && isolet_run_answer(run, command->id, bytes_of(command->answer)) == ISOLET_OK)
        return;
    if (!command->failed) {
        evbuffer_drain(command->answer, SIZE_MAX);
        put_text(command->answer, isolet_last_error());
    }
    isolet_run_fail(run, command->id, bytes_of(command->answer));
}

bool commands_deliver(struct commands *commands, isolet_run *run)
{
    bool any = false;
    for (struct tool_command *command = LIST_FIRST(&commands->all), *next; command; command = next) {
        next = LIST_NEXT(command, link);
        if (command->child)
            continue;
        deliver_answer(command, run);
        discard_command(command);
        any = true;
    }
    return any;
}

void commands_clear(struct commands *commands)
{
    for (struct tool_command *command = LIST_FIRST(&commands->all), *next; command; command = next) {
        next = LIST_NEXT(command, link);
        discard_command(command);
    }
}
