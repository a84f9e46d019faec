/* Text and numbers as JavaScript treats them, since the isolated-run interface's reference is written in it.
 */
#ifndef ISOLET_PROGRAM_TEXT_H
#define ISOLET_PROGRAM_TEXT_H

#include "base/buffer.h"

static inline bool text_starts_with(isolet_bytes text, isolet_bytes prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline isolet_bytes text_from(isolet_bytes text, size_t start)
{
    return (isolet_bytes){text.data + start, text.size - start};
}

isolet_bytes text_without_bom(isolet_bytes text);

/* The first `count` characters of UTF-8 text. */
isolet_bytes text_cut(isolet_bytes text, size_t count);

/* Text from JSON is UTF-8 that may also hold lone surrogates, each encoded as if it were a character.
 * This turns them into U+FFFD, which is as long, and tells if there were any. */
bool text_repair_surrogates(char *text, size_t size);

/* Appends such text as JSON.stringify writes it. */
void text_put_json(struct buffer *out, isolet_bytes text);

/* Appends an integer as JavaScript prints the double nearest to it. */
void text_put_rounded(struct buffer *out, int64_t integer);

/* Like "%f" and "%.17g", but a tie rounds away from zero and NaN has no sign. */
void text_put_fixed(struct buffer *out, double real);
void text_put_exact(struct buffer *out, double real);

/* Each skips white space and reads the longest decimal number there, or gives 0. A NUL must follow the text.
 */
int64_t text_to_integer(isolet_bytes text);
double text_to_float(isolet_bytes text);

#endif
