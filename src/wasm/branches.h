/* Which way the guest's branches nearly always go. The compiler keeps the other ways out of the hot code.
 *
 * The profile is text, in the module's custom section "branches". Each line follows a newline, and has a
 * function's shape and a space. Then, for each `if` and `br_if` in turn, comes 't' for taken or 'n' for not
 * taken; a decimal number passes over that many. A wrong profile can only make code slower. */
#ifndef ISOLET_WASM_BRANCHES_H
#define ISOLET_WASM_BRANCHES_H

#include "base/buffer.h"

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

#endif
