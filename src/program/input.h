/* The input of an isolated run, read as JavaScript's JSON.parse would. */
#ifndef ISOLET_PROGRAM_INPUT_H
#define ISOLET_PROGRAM_INPUT_H

#include "program/table.h"

struct input {
    isolet_isolated_code code; /* OK, or what is wrong with it */
    struct buffer *args;       /* gets each as a field */
    size_t arg_count;
    struct table *files;
};

/* Fails only for want of memory. */
isolet_status input_read(isolet_bytes text, struct input *input);

#endif
