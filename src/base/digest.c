/* Hashes, from OpenSSL and xxHash. */
#include "base/base.h"

/* OpenSSL 3's EVP interface would load providers and a configuration file at every process start. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

#include <assert.h>
#include <ctype.h>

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

static_assert(sizeof(XXH64_state_t) <= sizeof(((struct text_digest *)0)->state), "the state must fit");

#define BEFORE_ADDRESS " at 0x"
#define AFTER_ADDRESS ">,;"
enum { MARK_SIZE = sizeof BEFORE_ADDRESS - 1 };

static void remember(struct text_digest *digest, isolet_bytes text)
{
    for (size_t i = text.size > MARK_SIZE ? text.size - MARK_SIZE : 0; i < text.size; i++)
        digest->recent = digest->recent >> 8 | (uint64_t)(uint8_t)text.data[i] << 8 * (MARK_SIZE - 1);
}

/* How much of `text` comes before the next address. The mark may have begun in the last piece. */
static size_t find_address(struct text_digest *digest, isolet_bytes text)
{
    for (size_t size = 0; size < text.size;) {
        const char *x = memchr(text.data + size, 'x', text.size - size);
        size_t end = x ? (size_t)(x + 1 - text.data) : text.size;
        remember(digest, (isolet_bytes){text.data + size, end - size});
        size = end;
        if (memcmp(&digest->recent, BEFORE_ADDRESS, MARK_SIZE) == 0) {
            digest->after_mark = true;
            return size;
        }
    }
    return text.size;
}

uint64_t text_digest_add(struct text_digest *digest, isolet_bytes text, uint64_t most)
{
    XXH64_state_t state;
    uint64_t counted = 0;
    memcpy(&state, digest->state, sizeof state);
    if (!digest->is_begun)
        XXH64_reset(&state, 0);
    digest->is_begun = true;
    while (text.size && counted < most) {
        size_t size = 0;
        if (!digest->after_mark) {
            size = find_address(digest, (isolet_bytes){text.data, size_min(text.size, most - counted)});
            XXH64_update(&state, text.data, size);
            counted += size;
        } else if (digest->digit_count < sizeof digest->digits && isxdigit((uint8_t)*text.data)) {
            digest->digits[digest->digit_count++] = text.data[size++];
        } else {
            size_t kept = *text.data && strchr(AFTER_ADDRESS, *text.data) ? 0 : digest->digit_count;
            XXH64_update(&state, digest->digits, kept);
            counted += kept;
            digest->digit_count = digest->after_mark = false;
        }
        text = (isolet_bytes){text.data + size, text.size - size};
    }
    memcpy(digest->state, &state, sizeof state);
    return counted;
}

uint64_t text_digest_end(const struct text_digest *digest)
{
    XXH64_state_t state;
    memcpy(&state, digest->state, sizeof state);
    if (state.total_len == 0)
        return 0;
    XXH64_update(&state, digest->digits, digest->digit_count);
    return XXH64_digest(&state);
}

uint64_t text_digest_of(isolet_bytes text)
{
    struct text_digest digest = {0};
    text_digest_add(&digest, text, UINT64_MAX);
    return text_digest_end(&digest);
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
