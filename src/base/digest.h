/* SHA-256 for what must not be forged, and a fast checksum for what must not be damaged. */
#ifndef ISOLET_BASE_DIGEST_H
#define ISOLET_BASE_DIGEST_H

#include "base/buffer.h"

struct sha256 {
    uint8_t bytes[32];
};

struct sha256 sha256_of(isolet_bytes bytes);

/* XXH3, which detects accidents and not forgery. Saved state holds these, so it must never change. */
uint64_t checksum_of(isolet_bytes bytes, uint64_t seed);

/* Writes two lower-case digits for each byte, and a NUL. */
void hex_encode(char *out, const uint8_t *bytes, size_t size);

#endif
