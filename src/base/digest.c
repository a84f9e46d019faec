/* Hashes, from OpenSSL and xxHash. */
#include "base/base.h"

/* OpenSSL 3's EVP interface would load providers and a configuration file at every process start. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct sha256 sha256_of(isolet_bytes bytes)
{
    struct sha256 digest;
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, bytes.data, bytes.size);
    SHA256_Final(digest.bytes, &context);
    return digest;
}

uint64_t checksum_of(isolet_bytes bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

void hex_encode(char *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 15];
    }
    *out = '\0';
}
