/* A WASI command as a kind of run. */
#pragma once

#include "program/execution.h"

struct wasi_command {
    struct execution execution;
    struct buffer args, env, input;
    struct wasi_setup setup;
};

extern const struct run_kind command_kind;

/* Checks and copies the options into a new run of that kind, and asks the cache for its program. */
isolet_status command_prepare(struct wasi_command *command, const isolet_wasm_options *options);
