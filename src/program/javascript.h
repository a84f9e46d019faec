/* The reference implementation of the isolated-run interface is JavaScript on V8. These functions treat
 * strings, numbers and traps as it does, so that a program gives the same result here. */
#pragma once

#include "base/base.h"

#include <wasmtime.h>

static inline bool has_prefix(isolet_bytes text, isolet_bytes prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline isolet_bytes skip_bytes(isolet_bytes text, size_t start)
{
    return (isolet_bytes){text.data + start, text.size - start};
}

isolet_bytes js_without_bom(isolet_bytes text);

/* The first `count` characters of UTF-8 text. */
isolet_bytes js_cut(isolet_bytes text, size_t count);

/* Text from JSON is UTF-8 that may also hold lone surrogates, each encoded as if it were a character.
 * This turns them into U+FFFD, which is as long. */
void js_repair_surrogates(char *text, size_t size);

/* Appends such text as JSON.stringify writes it. */
void js_put_json(struct buffer *out, isolet_bytes text);

/* Appends an integer as JavaScript prints the double nearest to it. */
void js_put_rounded(struct buffer *out, int64_t integer);

/* Like "%f" if `fixed` and otherwise "%.17g", but a tie rounds away from zero and NaN has no sign. */
void js_put_float(struct buffer *out, double real, bool fixed);

/* Each skips white space and reads the longest decimal number there, or gives 0. A NUL must follow the text.
 */
int64_t js_to_integer(isolet_bytes text);
double js_to_float(isolet_bytes text);

#define JS_ARRAY_TOO_LARGE "requested new array is too large"

/* V8's message for a trap, or NULL if it has none. `module` is the one that was run. */
const char *js_trap_message(const wasm_trap_t *trap, isolet_bytes module);
