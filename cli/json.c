#include "cli/json.h"

#include "cli/support.h"

#include <ctype.h>
#include <math.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FLOAT(word) "{\"$py:float\":\"" word "\"}"
#define TUPLE_START "{\"$py:tuple\":"

static yyjson_doc *parse(isolet_bytes text, const char *what, yyjson_read_flag flags)
{
    yyjson_read_err error;
    size_t line = 1;
    size_t column = 1;
    size_t character;
    text = without_byte_order_mark(text);
    yyjson_doc *document =
        yyjson_read_opts((char *)text.data, text.size, flags | YYJSON_READ_NUMBER_AS_RAW, NULL, &error);
    if (document)
        return document;
    yyjson_locate_pos(text.data, text.size, error.pos, &line, &column, &character);
    problem("%s is not valid JSON: %s at line %zu, column %zu", what, error.msg, line, column);
    return NULL;
}

yyjson_doc *json_parse(isolet_bytes text, const char *what)
{
    return parse(text, what, 0);
}

/* A document's values lie one after another, and every finite number starts with a digit. */
static yyjson_doc *tag_non_finite(yyjson_doc *document)
{
    for (size_t i = 0; i < yyjson_doc_get_val_count(document); i++) {
        yyjson_val *value = yyjson_doc_get_root(document) + i;
        const char *number = yyjson_get_raw(value);
        if (!number || isdigit((unsigned char)number[*number == '-']))
            continue;
        const char *tag = isnan(strtod(number, NULL)) ? FLOAT("nan")
                          : *number == '-'            ? FLOAT("-inf")
                                                      : FLOAT("inf");
        yyjson_set_raw(value, tag, strlen(tag));
    }
    return document;
}

yyjson_doc *json_parse_value(isolet_bytes text, const char *what)
{
    const yyjson_read_flag lenient =
        YYJSON_READ_ALLOW_COMMENTS | YYJSON_READ_ALLOW_TRAILING_COMMAS | YYJSON_READ_ALLOW_INF_AND_NAN;
    return tag_non_finite(parse(text, what, lenient));
}

yyjson_doc *json_parse_file(const char *path, uint64_t most)
{
    struct evbuffer *text = evbuffer_new();
    yyjson_doc *document = NULL;
    if (read_file(path, most, text))
        document = json_parse_value(bytes_of(text), path);
    evbuffer_free(text);
    return document;
}

bool json_expect(yyjson_val *value, enum json_kind kind, const char *where)
{
    static const struct {
        yyjson_type type;
        const char *name;
    } kinds[] = {
        [JSON_BOOLEAN] = {YYJSON_TYPE_BOOL, "true or false"}, [JSON_NUMBER] = {YYJSON_TYPE_RAW, "a number"},
        [JSON_STRING] = {YYJSON_TYPE_STR, "a string"},        [JSON_NAME] = {YYJSON_TYPE_STR, "a string"},
        [JSON_ARRAY] = {YYJSON_TYPE_ARR, "an array"},         [JSON_OBJECT] = {YYJSON_TYPE_OBJ, "an object"},
    };
    if (kind != JSON_ANY && yyjson_get_type(value) != kinds[kind].type)
        return problem("%s must be %s", where, kinds[kind].name);
    if (kind == JSON_NAME && memchr(json_bytes(value).data, 0, yyjson_get_len(value)))
        return problem("%s must not hold a NUL character", where);
    return true;
}

static bool refuse_member(yyjson_val *key, const char *where, const struct json_field *fields)
{
    problem("%s%s%.100s is not a known field; the fields are", where, *where ? "." : "", yyjson_get_str(key));
    for (const struct json_field *field = fields; field->name; field++)
        problem("%s%s %s", problem_text(), field == fields ? "" : ",", field->name);
    return false;
}

static bool take_member(yyjson_val *key, const char *where, const struct json_field *fields)
{
    const struct json_field *field = fields;
    while (field->name && !yyjson_equals_str(key, field->name))
        field++;
    if (!field->name)
        return refuse_member(key, where, fields);
    yyjson_val *value = yyjson_obj_iter_get_val(key);
    if (yyjson_is_null(value) && field->kind != JSON_ANY)
        return true;
    *field->found = value;
    return json_expect(value, field->kind, field->name) ||
           problem("%s%s%s", where, *where ? "." : "", problem_text());
}

bool json_fields(yyjson_val *object, const char *where, const struct json_field *fields)
{
    for (const struct json_field *field = fields; field->name; field++)
        *field->found = NULL;
    if (!json_expect(object, JSON_OBJECT, *where ? where : "the body"))
        return false;
    yyjson_obj_iter members = yyjson_obj_iter_with(object);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));)
        if (!take_member(key, where, fields))
            return false;
    for (const struct json_field *field = fields; field->name; field++)
        if (field->required && !*field->found)
            return problem("%s%s%s is required", where, *where ? "." : "", field->name);
    return true;
}

bool json_count(yyjson_val *value, const char *where, uint64_t *out)
{
    const char *text = yyjson_get_raw(value);
    double number = strtod(text, NULL);
    if (number < 0 || number != floor(number) || number >= 0x1p64)
        return problem("%s must be a whole number from 0 to below 2**64", where);
    *out = strspn(text, "0123456789") == strlen(text) ? strtoull(text, NULL, 10) : (uint64_t)number;
    return true;
}

isolet_bytes json_bytes(yyjson_val *string)
{
    const char *text = yyjson_get_str(string);
    return (isolet_bytes){text ? text : "", yyjson_get_len(string)};
}

bool json_decode_base64(yyjson_val *string, const char *where, struct evbuffer *out)
{
    if (!json_expect(string, JSON_NAME, where))
        return false;
    struct evbuffer_iovec space;
    evbuffer_reserve_space(out, (ssize_t)(yyjson_get_len(string) / 4 * 3 + 4), &space, 1);
    int size = b64_pton(yyjson_get_str(string), space.iov_base, space.iov_len);
    if (size < 0)
        return problem("%s must be Base64", where);
    space.iov_len = (size_t)size;
    evbuffer_commit_space(out, &space, 1);
    return true;
}

/* The character at `at` if JSON allows it in a string, but a terminal obeys it or a reader takes it for the
 * end of a line; otherwise 0. */
static unsigned risky_character(const unsigned char *at, size_t left, size_t *size)
{
    *size = at[0] == 0x7f ? 1 : at[0] == 0xc2 ? 2 : 3;
    if (at[0] == 0x7f)
        return at[0];
    if (at[0] == 0xc2 && left >= 2 && at[1] < 0xa0)
        return at[1];
    if (at[0] == 0xe2 && left >= 3 && at[1] == 0x80 && (at[2] | 1) == 0xa9)
        return 0x2000 | (at[2] & 0x3f);
    return 0;
}

/* Copies the JSON string that starts at `at`, and returns its end. */
static const char *copy_string(struct evbuffer *out, const char *at, const char *end)
{
    const char *copied = at++;
    while (at < end && *at != '"') {
        size_t size;
        unsigned risky = (unsigned char)*at < 0x7f
                             ? 0
                             : risky_character((const unsigned char *)at, (size_t)(end - at), &size);
        if (risky) {
            evbuffer_add(out, copied, (size_t)(at - copied));
            evbuffer_add_printf(out, "\\u%04x", risky);
            copied = at += size;
        } else {
            at += *at == '\\' && at + 1 < end ? 2 : 1;
        }
    }
    at += at < end;
    evbuffer_add(out, copied, (size_t)(at - copied));
    return at;
}

static bool starts_tuple(const char *at, const char *end)
{
    return (size_t)(end - at) >= strlen(TUPLE_START) && memcmp(at, TUPLE_START, strlen(TUPLE_START)) == 0;
}

static void copy_json(struct evbuffer *out, isolet_bytes value, bool untags_tuples)
{
    bool *is_tuple = allocate(value.size); /* for each object that is open */
    size_t depth = 0;
    const char *copied = value.data;
    const char *end = value.data + value.size;
    for (const char *at = value.data; at < end;) {
        size_t dropped = isspace((unsigned char)*at) != 0;
        if (*at == '{') {
            is_tuple[depth] = untags_tuples && starts_tuple(at, end);
            dropped = is_tuple[depth++] ? strlen(TUPLE_START) : 0;
        } else if (*at == '}' && depth) {
            dropped = is_tuple[--depth];
        }
        if (!dropped && *at != '"') {
            at++;
            continue;
        }
        evbuffer_add(out, copied, (size_t)(at - copied));
        copied = at = dropped ? at + dropped : copy_string(out, at, end);
    }
    evbuffer_add(out, copied, (size_t)(end - copied));
    free(is_tuple);
}

void json_put_text(struct evbuffer *out, isolet_bytes json)
{
    copy_json(out, json, false);
}

void json_put_value(struct evbuffer *out, isolet_bytes value)
{
    copy_json(out, value, true);
}

void json_put_parsed(struct evbuffer *out, yyjson_val *value)
{
    size_t size;
    char *text = must(yyjson_val_write(value, 0, &size));
    evbuffer_add(out, text, size);
    free(text);
}

static bool put_string(struct evbuffer *out, isolet_bytes text, yyjson_write_flag flags)
{
    yyjson_mut_val string = {0};
    size_t size;
    yyjson_mut_set_strn(&string, text.size ? text.data : "", text.size);
    char *written = yyjson_mut_val_write(&string, flags, &size);
    if (!written)
        return false;
    copy_string(out, written, written + size);
    free(written);
    return true;
}

void json_put_string(struct evbuffer *out, isolet_bytes text)
{
    if (!put_string(out, text, 0) &&
        !put_string(out, text, YYJSON_WRITE_ESCAPE_UNICODE | YYJSON_WRITE_ALLOW_INVALID_UNICODE))
        must(NULL);
}

void json_put_base64(struct evbuffer *out, isolet_bytes content)
{
    put_text(out, "\"");
    put_base64(out, content);
    put_text(out, "\"");
}

void json_put_content(struct evbuffer *out, isolet_bytes content)
{
    if (put_string(out, content, 0))
        return;
    put_text(out, "{\"" JSON_BYTES_TAG "\":");
    json_put_base64(out, content);
    put_text(out, "}");
}
