/* The isolated-run interface as a kind of run. */
#pragma once

#include "program/yuyan.h"

struct isolated {
    struct yuyan yuyan;
    struct wasi_setup setup; /* if the program is a WASI command */
    struct buffer command_args;
    struct buffer module;
    /* The input is read at the start, but a fault in it is reported only for a program that compiles. */
    isolet_isolated_code input_code;
    bool answered;
    isolet_isolated_reply reply;
    struct buffer text;
};

extern const struct run_kind isolated_kind;

/* Checks and reads the invocation into a new run of that kind, and asks the cache for its program. */
isolet_status isolated_prepare(struct isolated *isolated, const isolet_isolated_options *options);

/* A code's message is its heading, and then its reason and a detail, which together are cut short. */
struct isolated_code {
    const char *name, *heading, *reason;
};

extern const struct isolated_code isolated_codes[ISOLET_ISOLATED_HOST_FAILURE + 1];

struct isolated_result {
    int64_t exit_code;
    isolet_bytes out, err; /* any bytes */
    isolet_bytes error;    /* likewise; NULL data for none */
    const struct flat_files *files;
};

/* Fills `out` with the result, or with the message of the code that it returns if the files break a rule. */
isolet_isolated_code isolated_write_result(struct buffer *out, const struct isolated_result *result);
