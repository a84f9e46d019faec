/* Command-line options as tables, and the options that several commands share. */
#pragma once

#include "common/grants.h"
#include "common/tools.h"

#include <event2/buffer.h>

/* Stores `text` in `target`, or says with problem() what was expected. */
typedef bool option_parser(const char *text, void *target);

struct option {
    const char *name;  /* with its dashes; NULL ends a table */
    const char *value; /* what --help calls its value; NULL for a switch */
    option_parser *parse;
    size_t offset; /* of its target in the group's */
    const char *help;
};

struct option_group {
    const char *title; /* NULL ends a list of groups */
    const struct option *options;
    void *target;
};

struct usage {
    const char *command;
    const char *synopsis; /* what follows the command's name, then what it does */
    const char *epilogue; /* or NULL */
    const struct option_group *groups;
    struct words *operands; /* gets the arguments that are not options; NULL if there may be none */
};

/* The type of each one's target is beside it. */
option_parser option_switch;     /* bool */
option_parser option_text;       /* const char * */
option_parser option_repeated;   /* struct words */
option_parser option_assignment; /* struct words, each NAME=VALUE */
option_parser option_returns;    /* uint64_t, an isolet_returns */
option_parser option_count;      /* uint64_t */
option_parser option_positive;   /* uint64_t */
option_parser option_mebibytes;  /* uint64_t, in bytes */
option_parser option_seconds;    /* double */

/* The option of this name, with its target; or NULL. */
const struct option *option_find(const struct option_group *groups, isolet_bytes name, void **target);

enum { OPTIONS_GO_ON = -1 };

/* Returns OPTIONS_GO_ON, or the exit code after it has printed the help or an error. */
int options_parse(const struct usage *usage, char **args);

/* ---- Shared options ---- */

bool option_isolation(const char *text, void *target);
#define ISOLATION_HELP                                                                                       \
    "thread, or process for confined workers ($ISOLET_ISOLATION, or thread; for serve, process)"

struct settings {
    isolet_engine_options engine_options;
    struct words images; /* the last takes the place of the engine's */
    isolet_limits limits;
    const char *tools_path;
    bool no_early_reads;
    struct grants grants;

    /* From settings_open. */
    isolet_engine *engine;
    struct toolset *tools; /* or NULL */
};

#define SETTINGS_INIT {.engine_options = ISOLET_ENGINE_OPTIONS_INIT, .limits = ISOLET_LIMITS_INIT}

/* Each one's target is a struct settings. */
extern const struct option engine_options[];
extern const struct option tool_options[];
extern const struct option grant_options[];
const struct option *limit_options(void);

/* Reads the tools file and the grants. Returns false after a problem. */
bool settings_grant(struct settings *settings);

/* If it `prefers_workers` and no isolation is named, it has worker processes where those can be confined. */
isolet_status engine_open(isolet_engine_options options, bool prefers_workers, isolet_engine **out);

/* Does both. Returns an exit code, having reported any
 * failure. */
int settings_open(struct settings *settings);

void settings_close(struct settings *settings);

/* ---- The options of an isolated run ---- */

#define DEFAULT_RUNNER "LOADER"

/* Options with the operator's runners, or else the default one, and with limits no higher than `limits`. */
isolet_isolated_options isolated_options(const struct words *runners, const isolet_limits *limits);

/* Takes the five arguments from one JSON object. They borrow from `request` and `scratch`. */
bool isolated_read_request(yyjson_val *request, struct evbuffer *scratch, isolet_isolated_options *options);
