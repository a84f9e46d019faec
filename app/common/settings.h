/* The options that several commands share: the engine's, the limits and the tools. */
#ifndef COMMON_SETTINGS_H
#define COMMON_SETTINGS_H

#include "common/options.h"
#include "common/toolset.h"

#include <isolet.h>

struct settings {
    isolet_engine_options engine_options;
    isolet_limits limits;
    const char *tools_path;
    bool no_early_reads;

    /* From settings_open. */
    isolet_engine *engine;
    struct toolset *tools; /* or NULL */
};

#define SETTINGS_INIT {.engine_options = ISOLET_ENGINE_OPTIONS_INIT, .limits = ISOLET_LIMITS_INIT}

/* Each one's target is a struct settings. */
extern const struct option engine_options[];
extern const struct option limit_options[];
extern const struct option tool_options[];

/* Reads the tools file and makes the engine. Returns an exit code, having reported any failure. */
int settings_open(struct settings *settings);

void settings_close(struct settings *settings);

#endif
