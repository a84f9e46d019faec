/* The two passes that rewrite the Python guest's module: one for its image, and one before it is compiled. */
#pragma once

#include "base/base.h"

/* ---- For an image ---- */

struct stripped {
    struct buffer module; /* without its data segments, so that instantiating it writes no memory */
    struct buffer data;   /* those segments, each an address and a field */
    uint64_t memory_size; /* that the module starts with */
};

/* Also checks what lets `reset` keep an instance: the module can hold no state outside its one memory,
 * but for a stack pointer. Fails with ISOLET_E_IMAGE. Clear both buffers afterwards, whatever the outcome. */
isolet_status strip_module(isolet_bytes wasm, struct stripped *out);

/* ---- Hints for branches ---- */

/* Which way the guest's branches nearly always go. The compiler keeps the other ways out of the hot code.
 *
 * The profile is text, in the module's custom section "branches". Each line follows a newline, and has a
 * function's shape and a space. Then, for each `if` and `br_if` in turn, comes 't' for taken or 'n' for not
 * taken; a decimal number passes over that many. A wrong profile can only make code slower. */

#define BRANCHES_SECTION LITERAL("branches")
#define BRANCHES_SHAPE_FORMAT "%08x"

/* A checksum of a function's opcodes alone, so that it outlasts a new link. */
uint32_t branches_shape(isolet_bytes body);

/* What is left of one function's line. */
struct branches {
    isolet_bytes rest;
    uint64_t unknown;
};

struct branches branches_of(isolet_bytes profile, isolet_bytes body);

enum way { WAY_NOT_TAKEN, WAY_TAKEN, WAY_UNKNOWN };

enum way branches_next(struct branches *branches);

/* ---- Polls ---- */

/* Makes the Python guest interruptible, more cheaply than Wasmtime's epochs, whatever its memory holds.
 *
 * A poll reads one byte of a second memory, which the guest's own code cannot name, and calls the import
 * "clock" "tick" unless that is 0. One precedes each branch back. One follows every copy, fill and call to
 * the host, since those may be slow; every indirect call; and enough direct ones that no recursion, and no
 * large tree of calls, is without one. One precedes each throw, which may be caught at the head of a loop and
 * skips the polls that follow calls. So the longest stretch between two is one descent of the stack, through
 * code that has none of these. */

/* Part of the name of compiled code: change it when the pass makes something else of a module that it took.
 */
#define POLLS_VERSION "6"

/* `module` must be valid. It is refused unless strip_module could have made it. Its profile of branches
 * becomes hints. */
isolet_status polls_insert(isolet_bytes module, struct buffer *out);
