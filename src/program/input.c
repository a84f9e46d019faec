#include "program/input.h"

#include "base/error.h"
#include "base/utf8.h"
#include "program/text.h"

#include <stdlib.h>
#include <yyjson.h>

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
    text_repair_surrogates((char *)yyjson_get_str(value), yyjson_get_len(value));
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

static bool read_args(yyjson_val *args, struct input *input)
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

static int compare_keys(const void *left, const void *right)
{
    const struct property *a = left;
    const struct property *b = right;
    if (a->key.size != b->key.size)
        return a->key.size < b->key.size ? -1 : 1;
    int order = memcmp(a->key.data, b->key.data, a->key.size);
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
    qsort(properties, count, sizeof *properties, compare_keys);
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

/* The input's own limit is far below the table's. */
static isolet_status write_files(const struct property *properties, size_t count, struct input *input)
{
    struct buffer path = BUFFER(SIZE_MAX);
    struct buffer content = BUFFER(SIZE_MAX);
    bool written = true;
    for (size_t i = 0; i < count && written; i++) {
        if (!yyjson_is_str(properties[i].value)) {
            input->code = ISOLET_ISOLATED_FILES_INVALID;
            break;
        }
        table_normalise(properties[i].key, &path);
        buffer_put_bytes(&content, repaired_string_of(properties[i].value));
        written = !path.status && table_write(input->files, buffer_bytes(&path), &content) == TABLE_OK;
    }
    buffer_clear(&path);
    buffer_clear(&content);
    return written ? ISOLET_OK : fail_nomem();
}

static isolet_status read_document(yyjson_val *root, struct input *input)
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
    isolet_status status = write_files(properties, list_properties(files, properties), input);
    free(properties);
    return status;
}

isolet_status input_read(isolet_bytes text, struct input *input)
{
    struct buffer json = BUFFER(SIZE_MAX);
    yyjson_read_err error = {0};
    yyjson_doc *document = NULL;
    utf8_put_lossy(&json, text_without_bom(text));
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
