/* An invocation is what the caller of an isolated run gives: a runner, a scope, a program with its digest,
 * and the input. */
#pragma once

#include "base/base.h"
#include "program/flat_files.h"

enum {
    /* No Base64 of this length decodes to more than the interface's 3,145,728 bytes. */
    PROGRAM_TEXT_MAX = 4 << 20,
    INPUT_MAX = 1536 << 10,
    /* For the input, or any part of it, once decoded: a byte that is not UTF-8 becomes three. */
    DECODED_INPUT_MAX = 4 * INPUT_MAX,
};

/* The first check that fails, or OK. Decodes the program into `module`, whose status tells of no memory. */
isolet_isolated_code invocation_check(const isolet_isolated_options *options, struct buffer *module,
                                      struct sha256 *digest);

struct invocation_input {
    isolet_isolated_code code; /* OK, or what is wrong with it */
    struct buffer *args;       /* gets each as a field */
    size_t arg_count;
    struct flat_files *files;
};

/* Reads the input as JSON.parse would. Fails only for want of memory. */
isolet_status invocation_read_input(isolet_bytes text, struct invocation_input *input);
