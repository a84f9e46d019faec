/* Checks an invocation in the order that the interface lays down, and decodes its program and its input.
 * Each decoder accepts exactly what JavaScript's does, which takes some work around OpenSSL and yyjson. */
#include "program/invocation.h"

#include "base/base.h"
#include "fs/name.h"
#include "program/cache.h"
#include "program/javascript.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <yyjson.h>

/* ---- The checks, and the program ---- */

enum { DIGEST_DIGITS = 2 * sizeof(struct sha256) };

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
    struct buffer unspaced = BUFFER(text.size);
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

isolet_isolated_code invocation_check(const isolet_isolated_options *options, struct buffer *module,
                                      struct sha256 *digest)
{
    char digits[DIGEST_DIGITS + 1];
    if (!is_name(options->runner))
        return ISOLET_ISOLATED_RUNNER_INVALID;
    if (!is_name(options->scope))
        return ISOLET_ISOLATED_SCOPE_INVALID;
    if (!is_digest(options->digest))
        return ISOLET_ISOLATED_DIGEST_INVALID;
    if (options->program.size == 0 || options->program.size > PROGRAM_TEXT_MAX)
        return ISOLET_ISOLATED_PROGRAM_INVALID;
    if (options->input.size > INPUT_MAX)
        return ISOLET_ISOLATED_INPUT_TOO_LARGE;
    if (!decode_base64(options->program, module))
        return ISOLET_ISOLATED_PROGRAM_NOT_BASE64;
    if (module->size == 0)
        return ISOLET_ISOLATED_PROGRAM_INVALID;
    *digest = sha256_of(buffer_bytes(module));
    hex_encode(digits, digest->bytes, sizeof digest->bytes);
    if (!bytes_equal(options->digest, bytes_from(digits)))
        return ISOLET_ISOLATED_DIGEST_MISMATCH;
    if (!is_listed(options->runner, options->permitted, options->permitted_count))
        return ISOLET_ISOLATED_RUNNER_NOT_PERMITTED;
    if (options->bound && !is_listed(options->runner, options->bound, options->bound_count))
        return ISOLET_ISOLATED_RUNNER_NOT_BOUND;
    return ISOLET_ISOLATED_OK;
}

/* ---- The input ---- */

enum { ESCAPE_SIZE = 6 };

/* The code unit of a \u escape at `at`, or 0. */
static unsigned escaped_unit(const char *at, const char *end)
{
    char digits[5] = "";
    if (end - at < ESCAPE_SIZE || at[0] != '\\' || at[1] != 'u')
        return 0;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (unsigned)strtoul(digits, NULL, 16) : 0;
}

/* yyjson refuses the escape of a lone surrogate, which JavaScript takes. It does let the bytes of one through
 * when asked to, but then control characters too, so those are refused here. */
static bool unescape_surrogates(struct buffer *json)
{
    const char *end = json->data + json->size;
    char *out = json->data;
    bool in_string = false;
    for (const char *at = json->data; at < end;) {
        if (in_string && (uint8_t)*at < ' ')
            return false;
        in_string ^= *at == '"';
        if (*at != '\\' || end - at < 2) {
            *out++ = *at++;
            continue;
        }
        unsigned unit = escaped_unit(at, end);
        bool is_pair =
            unit >> 10 == 0xd800 >> 10 && escaped_unit(at + ESCAPE_SIZE, end) >> 10 == 0xdc00 >> 10;
        if (unit >> 11 == 0xd800 >> 11 && !is_pair) {
            *out++ = '\xed';
            *out++ = (char)(0x80 | (unit >> 6 & 0x3f));
            *out++ = (char)(0x80 | (unit & 0x3f));
            at += ESCAPE_SIZE;
            continue;
        }
        for (size_t left = is_pair ? 2 * ESCAPE_SIZE : 2; left; left--)
            *out++ = *at++;
    }
    json->size = (size_t)(out - json->data);
    return true;
}

static isolet_bytes string_of(yyjson_val *value)
{
    return (isolet_bytes){yyjson_get_str(value), yyjson_get_len(value)};
}

static isolet_bytes repaired_string_of(yyjson_val *value)
{
    js_repair_surrogates((char *)yyjson_get_str(value), yyjson_get_len(value));
    return string_of(value);
}

/* The last member of that name; NULL if there is none, or it is null, or `object` is no object. */
static yyjson_val *member_of(yyjson_val *object, isolet_bytes name)
{
    yyjson_val *found = NULL;
    yyjson_obj_iter members = yyjson_obj_iter_with(object);
    for (yyjson_val *key = yyjson_obj_iter_next(&members); key; key = yyjson_obj_iter_next(&members))
        if (bytes_equal(string_of(key), name))
            found = yyjson_obj_iter_get_val(key);
    return yyjson_is_null(found) ? NULL : found;
}

static bool read_args(yyjson_val *args, struct invocation_input *input)
{
    yyjson_arr_iter each = yyjson_arr_iter_with(args);
    for (yyjson_val *arg = yyjson_arr_iter_next(&each); arg; arg = yyjson_arr_iter_next(&each)) {
        if (!yyjson_is_str(arg))
            return false;
        buffer_put_field(input->args, repaired_string_of(arg));
        input->arg_count++;
    }
    return !args || yyjson_is_arr(args);
}

struct property {
    isolet_bytes key;
    yyjson_val *value;
    uint64_t rank;
};

/* An object lists its array indices first, ascending, and then its other keys as they first appeared. */
static uint64_t rank_of(isolet_bytes key, size_t position)
{
    bool is_number = key.size && key.size <= 10 && strspn(key.data, "0123456789") == key.size &&
                     (key.data[0] != '0' || key.size == 1);
    uint64_t index = is_number ? strtoull(key.data, NULL, 10) : UINT32_MAX;
    return index < UINT32_MAX ? index : UINT32_MAX + (uint64_t)position;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct property *a = left;
    const struct property *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static int compare_property_keys(const void *left, const void *right)
{
    const struct property *a = left;
    const struct property *b = right;
    int order = name_compare(a->key, b->key);
    return order ? order : (a->value > b->value) - (a->value < b->value);
}

/* Lists an object's properties in order, and returns their number. Of a repeated key, the last value counts.
 */
static size_t list_properties(yyjson_val *object, struct property *properties)
{
    size_t count = 0;
    yyjson_obj_iter members = yyjson_obj_iter_with(object);
    for (yyjson_val *key = yyjson_obj_iter_next(&members); key; key = yyjson_obj_iter_next(&members), count++)
        properties[count] =
            (struct property){string_of(key), yyjson_obj_iter_get_val(key), rank_of(string_of(key), count)};
    qsort(properties, count, sizeof *properties, compare_property_keys);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        if (distinct && bytes_equal(properties[distinct - 1].key, properties[i].key))
            properties[distinct - 1].value = properties[i].value;
        else
            properties[distinct++] = properties[i];
    }
    qsort(properties, distinct, sizeof *properties, compare_ranks);
    return distinct;
}

/* The input's own limit is far below those of the files. */
static isolet_status store_input_files(const struct property *properties, size_t count,
                                       struct invocation_input *input)
{
    struct buffer path = BUFFER(DECODED_INPUT_MAX);
    struct buffer content = BUFFER(DECODED_INPUT_MAX);
    bool written = true;
    for (size_t i = 0; i < count && written; i++) {
        if (!yyjson_is_str(properties[i].value)) {
            input->code = ISOLET_ISOLATED_FILES_INVALID;
            break;
        }
        flat_normalise(properties[i].key, &path);
        buffer_put_bytes(&content, repaired_string_of(properties[i].value));
        written = !path.status && flat_write(input->files, buffer_bytes(&path), &content) == FLAT_OK;
    }
    buffer_clear(&path);
    buffer_clear(&content);
    return written ? ISOLET_OK : fail_nomem();
}

static isolet_status read_document(yyjson_val *root, struct invocation_input *input)
{
    yyjson_val *files = member_of(root, LITERAL("files"));
    if (!read_args(member_of(root, LITERAL("args")), input))
        input->code = ISOLET_ISOLATED_ARGS_INVALID;
    else if (files && !yyjson_is_obj(files))
        input->code = ISOLET_ISOLATED_FILES_INVALID;
    TRY(buffer_check(input->args, "the list of arguments"));
    if (input->code || yyjson_obj_size(files) == 0)
        return ISOLET_OK;
    struct property *properties = calloc(yyjson_obj_size(files), sizeof *properties);
    if (!properties)
        return fail_nomem();
    isolet_status status = store_input_files(properties, list_properties(files, properties), input);
    free(properties);
    return status;
}

isolet_status invocation_read_input(isolet_bytes text, struct invocation_input *input)
{
    struct buffer json = BUFFER(DECODED_INPUT_MAX);
    yyjson_read_err error = {0};
    yyjson_doc *document = NULL;
    buffer_put_lossy(&json, js_without_bom(text));
    if (!json.status && json.size && unescape_surrogates(&json))
        document =
            yyjson_read_opts(json.data, json.size,
                             YYJSON_READ_NUMBER_AS_RAW | YYJSON_READ_ALLOW_INVALID_UNICODE, NULL, &error);
    bool starved = json.status || error.code == YYJSON_READ_ERROR_MEMORY_ALLOCATION;
    buffer_clear(&json);
    if (!document) {
        input->code = ISOLET_ISOLATED_INPUT_NOT_JSON;
        return starved ? fail_nomem() : ISOLET_OK;
    }
    isolet_status status = read_document(yyjson_doc_get_root(document), input);
    yyjson_doc_free(document);
    return status;
}
