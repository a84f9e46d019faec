/* Command-line options as tables, from which both the parsing and --help come. */
#ifndef COMMON_OPTIONS_H
#define COMMON_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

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

struct words {
    const char **items;
    size_t count;
};

struct usage {
    const char *command;
    const char *synopsis; /* what follows the command's name, then what it does */
    const char *epilogue; /* or NULL */
    const struct option_group *groups;
    struct words *operands; /* gets the arguments that are not options; NULL if there may be none */
};

/* The type of each one's target is beside it. */
option_parser option_switch;    /* bool */
option_parser option_text;      /* const char * */
option_parser option_repeated;  /* struct words */
option_parser option_count;     /* uint64_t */
option_parser option_positive;  /* uint64_t */
option_parser option_mebibytes; /* uint64_t, in bytes */
option_parser option_seconds;   /* double */

enum { OPTIONS_GO_ON = -1 };

/* Returns OPTIONS_GO_ON, or the exit code after it has printed the help or an error. */
int options_parse(const struct usage *usage, char **args);

#endif
