/* The one list of the limits. The library checks and saves them by it, the command line makes its options
 * from it, and the service and the SDKs take their names from it. The defaults are in ISOLET_LIMITS_INIT.
 * It is all in this header, so there is nothing to link. */
#pragma once

#include <isolet.h>
#include <stddef.h>

/* The member is a double for seconds, and a uint64_t for the others. */
enum limit_kind { LIMIT_SECONDS, LIMIT_BYTES, LIMIT_COUNT };

struct limit {
    const char *name;
    size_t offset; /* of its member in isolet_limits */
    enum limit_kind kind;
    const char *flag;
    const char *help;   /* %g stands for the default, in the flag's unit */
    bool operator_only; /* a request as JSON cannot name it */
};

#define LIMIT(member, ...) {#member, offsetof(isolet_limits, member), __VA_ARGS__}

/* Saved state holds the limits in this order, so a change here is a change of its format. */
static const struct limit limit_table[] = {
    LIMIT(cpu, LIMIT_SECONDS, "--cpu", "Time spent computing (%g; inf for no limit)", false),
    LIMIT(wall, LIMIT_SECONDS, "--wall", "All time, with sleep and tools (%g)", false),
    LIMIT(replay, LIMIT_SECONDS, "--replay", "Time spent rebuilding saved state (%g)", true),
    LIMIT(memory, LIMIT_BYTES, "--memory", "The program's memory (%g)", false),
    LIMIT(output, LIMIT_BYTES, "--max-output", "Stdout and stderr; the rest is dropped (%g)", false),
    LIMIT(message, LIMIT_BYTES, "--max-message",
          "The source, the inputs, a call, an answer or the value (%g)", false),
    LIMIT(files, LIMIT_BYTES, "--max-files", "All files together (%g)", false),
    LIMIT(calls, LIMIT_COUNT, "--max-calls", "Tool calls (%g)", false),
    LIMIT(journal, LIMIT_BYTES, "--max-journal", "The history in saved state (%g)", false),
};

#undef LIMIT

enum { LIMIT_ROWS = sizeof limit_table / sizeof *limit_table };

/* The member of `limits` for a limit in seconds. As with strchr, the caller minds whether it may write. */
static inline double *limit_seconds(const isolet_limits *limits, const struct limit *limit)
{
    return (void *)((char *)limits + limit->offset);
}

/* The same for a limit in bytes, or a count. */
static inline uint64_t *limit_amount(const isolet_limits *limits, const struct limit *limit)
{
    return (void *)((char *)limits + limit->offset);
}

/* The value of a limit of any kind. */
static inline double limit_value(const isolet_limits *limits, const struct limit *limit)
{
    return limit->kind == LIMIT_SECONDS ? *limit_seconds(limits, limit)
                                        : (double)*limit_amount(limits, limit);
}
