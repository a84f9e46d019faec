#include "common/digest.h"

#define OPENSSL_API_COMPAT 10101 /* the newer interface brings all of OpenSSL into the program */
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>

struct digest digest_of(isolet_bytes bytes)
{
    SHA256_CTX state;
    struct digest digest;
    SHA256_Init(&state);
    SHA256_Update(&state, bytes.data, bytes.size);
    SHA256_Final(digest.bytes, &state);
    return digest;
}

bool digest_equals(const struct digest *left, const struct digest *right)
{
    return CRYPTO_memcmp(left, right, sizeof *left) == 0;
}

void hex_of(const unsigned char *bytes, size_t size, char *out)
{
    for (size_t i = 0; i < size; i++)
        (void)snprintf(out + 2 * i, 3, "%02x", bytes[i]);
}
