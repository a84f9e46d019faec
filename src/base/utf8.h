/* UTF-8 from a guest, which may be invalid or cut in the middle of a character. */
#ifndef ISOLET_BASE_UTF8_H
#define ISOLET_BASE_UTF8_H

#include "base/buffer.h"

bool utf8_is_valid(isolet_bytes text);

/* The length of `text` without a last character that is only begun. */
size_t utf8_whole_prefix(isolet_bytes text);

/* Appends `text` with one U+FFFD for each maximal invalid subpart, as WHATWG's decoder has it. */
void utf8_put_lossy(struct buffer *buffer, isolet_bytes text);

#endif
