#ifndef COMMON_DIGEST_H
#define COMMON_DIGEST_H

#include <isolet.h>

struct digest {
    unsigned char bytes[32];
};

/* SHA-256. */
struct digest digest_of(isolet_bytes bytes);

/* In constant time. */
bool digest_equals(const struct digest *left, const struct digest *right);

/* Writes 2 * `size` digits and a NUL. */
void hex_of(const unsigned char *bytes, size_t size, char *out);

#endif
