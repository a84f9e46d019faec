#include "program/request.h"

#include "program/programs.h"

#include <openssl/evp.h>

/* No text of this length decodes to more than the interface's 3,145,728 bytes. */
enum { PROGRAM_TEXT_MAX = 4 << 20, INPUT_MAX = 1536 << 10, DIGEST_DIGITS = 2 * sizeof(struct sha256) };

static bool is_name(isolet_bytes name)
{
    if (name.size == 0 || name.size > SCOPE_MAX)
        return false;
    for (size_t i = 0; i < name.size; i++)
        if ((uint8_t)name.data[i] < ' ' || name.data[i] == 0x7f)
            return false;
    return true;
}

static bool is_digest(isolet_bytes digest)
{
    char text[DIGEST_DIGITS + 1] = "";
    if (digest.size != DIGEST_DIGITS)
        return false;
    memcpy(text, digest.data, DIGEST_DIGITS);
    return strspn(text, "0123456789abcdef") == DIGEST_DIGITS;
}

static bool is_listed(isolet_bytes name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(name, bytes_from(names[i])))
            return true;
    return false;
}

/* OpenSSL skips white space at either end, which shows as a short result, and reads '=' anywhere as 'A'. */
static bool decode_groups(const char *text, size_t groups, struct buffer *out)
{
    char *room = buffer_extend(out, 3 * groups);
    return room && !memchr(text, '=', 4 * groups) &&
           (groups == 0 ||
            EVP_DecodeBlock((uint8_t *)room, (const uint8_t *)text, (int)(4 * groups)) == (int)(3 * groups));
}

static bool decode_unspaced(isolet_bytes text, struct buffer *out)
{
    for (size_t padding = text.size % 4 ? 0 : 2; padding && text.size && text.data[text.size - 1] == '=';
         padding--)
        text.size--;
    char last[4] = {'A', 'A', 'A', 'A'};
    size_t spare = text.size % 4;
    memcpy(last, text.data + text.size - spare, spare);
    if (spare == 1 || !decode_groups(text.data, text.size / 4, out) || !decode_groups(last, 1, out))
        return false;
    buffer_truncate(out, text.size * 3 / 4);
    return true;
}

/* As JavaScript's atob. Most programs come without white space, and are not copied to take it out. */
static bool decode_base64(isolet_bytes text, struct buffer *out)
{
    buffer_extend(out, text.size / 4 * 3 + 3);
    out->size = 0;
    if (decode_unspaced(text, out))
        return true;
    out->size = 0;
    struct buffer unspaced = BUFFER(SIZE_MAX);
    char *kept = buffer_extend(&unspaced, text.size);
    size_t size = 0;
    for (size_t i = 0; kept && i < text.size; i++) {
        char character = text.data[i];
        kept[size] = character;
        size += (uint8_t)character > ' ' || !character || !strchr(" \t\n\f\r", character);
    }
    if (!kept)
        out->status = unspaced.status;
    bool decoded = kept && decode_unspaced((isolet_bytes){kept, size}, out);
    buffer_clear(&unspaced);
    return decoded;
}

isolet_isolated_code request_check(const isolet_isolated_options *request, struct buffer *module,
                                   struct sha256 *digest)
{
    char digits[DIGEST_DIGITS + 1];
    if (!is_name(request->runner))
        return ISOLET_ISOLATED_RUNNER_INVALID;
    if (!is_name(request->scope))
        return ISOLET_ISOLATED_SCOPE_INVALID;
    if (!is_digest(request->digest))
        return ISOLET_ISOLATED_DIGEST_INVALID;
    if (request->program.size == 0 || request->program.size > PROGRAM_TEXT_MAX)
        return ISOLET_ISOLATED_PROGRAM_INVALID;
    if (request->input.size > INPUT_MAX)
        return ISOLET_ISOLATED_INPUT_TOO_LARGE;
    if (!decode_base64(request->program, module))
        return ISOLET_ISOLATED_PROGRAM_NOT_BASE64;
    if (module->size == 0)
        return ISOLET_ISOLATED_PROGRAM_INVALID;
    *digest = sha256_of(buffer_bytes(module));
    hex_encode(digits, digest->bytes, sizeof digest->bytes);
    if (!bytes_equal(request->digest, bytes_from(digits)))
        return ISOLET_ISOLATED_DIGEST_MISMATCH;
    if (!is_listed(request->runner, request->permitted, request->permitted_count))
        return ISOLET_ISOLATED_RUNNER_NOT_PERMITTED;
    if (request->bound && !is_listed(request->runner, request->bound, request->bound_count))
        return ISOLET_ISOLATED_RUNNER_NOT_BOUND;
    return ISOLET_ISOLATED_OK;
}
