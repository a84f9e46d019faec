/* UTF-8 from a guest, which may be invalid or cut in the middle of a character. */
#ifndef ISOLET_BASE_UTF8_H
#define ISOLET_BASE_UTF8_H

#include <isolet.h>

bool utf8_is_valid(isolet_bytes text);

/* The length of `text` without a last character that is only begun. */
size_t utf8_whole_prefix(isolet_bytes text);

/* The length of the valid text that `text` begins with. */
size_t utf8_valid_prefix(isolet_bytes text);

/* For text that begins with invalid bytes: how many of them one U+FFFD stands for in WHATWG's decoder. */
size_t utf8_invalid_prefix(isolet_bytes text);

#endif
