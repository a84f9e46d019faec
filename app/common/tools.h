/* Tools declared in JSON: commands from a --tools file, and the tools that an HTTP caller answers itself. */
#pragma once

#include <event2/event.h>
#include <isolet.h>
#include <sys/queue.h>
#include <yyjson.h>

enum { TOOLS_MAX = 1000 };

/* The commands of a --tools file. They are the first tools of any set that they are declared in. */
struct toolset {
    yyjson_doc *document;
    char *folder;  /* where the file is, and where its commands start */
    char ***argvs; /* one for each tool */
    size_t count;
    isolet_tools *declared;
};

bool toolset_load(const char *path, struct toolset **out);

void toolset_free(struct toolset *set);

/* Declares the commands of `set`, which may be NULL, and then the array `callers` as tools that pause. */
bool toolset_extend(const struct toolset *set, yyjson_val *callers, isolet_tools **out);

/* Commands that take turns once very many of them are running. Zero it first. It must outlast them. */
struct command_queue {
    TAILQ_HEAD(, child) waiting;
    unsigned running;
};

/* The commands that are answering one run's calls. Set the first six members, and zero the rest. */
struct commands {
    struct command_queue *queue;
    struct event_base *base;
    const struct toolset *tools;
    uint64_t answer_max;
    void (*ready)(void *context); /* there is something for commands_deliver; or NULL */
    void *context;
    LIST_HEAD(, tool_command) all;
};

/* Starts the command of a CALL event, or kills that of a DROP event. */
void commands_handle(struct commands *commands, const isolet_event *event);

/* Gives `run` the answers that have come, and returns whether there were any. */
bool commands_deliver(struct commands *commands, isolet_run *run);

/* Kills the commands that are left. */
void commands_clear(struct commands *commands);

/* Runs the loop until every killed command has gone. */
void commands_await_all(struct event_base *base);
