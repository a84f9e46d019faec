/* Test cases and fuzzers' inputs as text: a command on each line, as a name and then numbers.
 * `Text` in backquotes, which may be any other bytes, counts as two numbers: its address and its size. */
#ifndef ISOLET_TESTS_SCRIPT_H
#define ISOLET_TESTS_SCRIPT_H

#include "base/base.h"

enum { COMMAND_NUMBERS = 9 };

struct command {
    char name[32];
    uint64_t numbers[COMMAND_NUMBERS]; /* 0 for those that are left out */
    isolet_bytes text;                 /* the last one */
};

struct script {
    isolet_bytes text;
    uint32_t address; /* of a copy of the text in a guest's memory */
    size_t at;
};

/* Any bytes are a script. False at its end. */
bool script_next(struct script *script, struct command *command);

static inline bool command_is(const struct command *command, const char *name)
{
    return strcmp(command->name, name) == 0;
}

#endif
