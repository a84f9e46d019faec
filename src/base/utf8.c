/* Checks and repairs UTF-8, by one function that measures the sequence at a place. */
#include "base/utf8.h"

struct sequence {
    size_t size;   /* bytes that belong together; at least one */
    size_t wanted; /* bytes that its first one announces; 0 if that cannot start a character */
};

/* The narrow ranges of a second byte rule out overlong forms, surrogates and anything past U+10FFFF. */
static struct sequence sequence_at(const uint8_t *at, size_t left)
{
    uint8_t first = at[0];
    if (first < 0x80)
        return (struct sequence){1, 1};
    if (first < 0xc2 || first > 0xf4)
        return (struct sequence){1, 0};
    struct sequence found = {1, 2U + (first >= 0xe0) + (first >= 0xf0)};
    uint8_t low = 0x80;
    uint8_t high = 0xbf;
    if (first == 0xe0 || first == 0xf0)
        low = first == 0xe0 ? 0xa0 : 0x90;
    if (first == 0xed || first == 0xf4)
        high = first == 0xed ? 0x9f : 0x8f;
    while (found.size < found.wanted && found.size < left && at[found.size] >= low &&
           at[found.size] <= high) {
        found.size++;
        low = 0x80;
        high = 0xbf;
    }
    return found;
}

size_t utf8_valid_prefix(isolet_bytes text)
{
    size_t at = 0;
    while (at < text.size) {
        struct sequence found = sequence_at((const uint8_t *)text.data + at, text.size - at);
        if (found.size != found.wanted)
            break;
        at += found.size;
    }
    return at;
}

bool utf8_is_valid(isolet_bytes text)
{
    return utf8_valid_prefix(text) == text.size;
}

size_t utf8_whole_prefix(isolet_bytes text)
{
    for (size_t left = 1; left <= 3 && left <= text.size; left++) {
        struct sequence found = sequence_at((const uint8_t *)text.data + text.size - left, left);
        if (found.size == left && found.wanted > left)
            return text.size - left;
    }
    return text.size;
}

size_t utf8_invalid_prefix(isolet_bytes text)
{
    return sequence_at((const uint8_t *)text.data, text.size).size;
}
