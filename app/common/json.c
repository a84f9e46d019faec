#include "common/json.h"

#include "common/support.h"

#include <ctype.h>
#include <math.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FLOAT(word) "{\"$py:float\":\"" word "\"}"

/* ---- Reading ---- */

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

/* ---- Writing ---- */

/* Text is escaped a piece at a time, so that a large file never has a second, larger copy. */
enum { PIECE = 4096, ESCAPE_MAX = 6, GROWTH_ALLOWED = 256 << 10 };

/* Gathers small tokens, since each addition to an evbuffer has a cost of its own. */
struct writer {
    struct evbuffer *out; /* NULL only counts */
    size_t total, used;
    char waiting[2 * PIECE * ESCAPE_MAX];
};

static void start_writing(struct writer *writer, struct evbuffer *out)
{
    writer->out = out;
    writer->total = writer->used = 0;
}

static void flush(struct writer *writer)
{
    if (writer->out)
        evbuffer_add(writer->out, writer->waiting, writer->used);
    writer->used = 0;
}

static void put(struct writer *writer, const char *bytes, size_t size)
{
    if (size > sizeof writer->waiting - writer->used)
        flush(writer);
    writer->total += size;
    if (size <= sizeof writer->waiting) {
        memcpy(writer->waiting + writer->used, bytes, size);
        writer->used += size;
    } else if (writer->out) {
        evbuffer_add(writer->out, bytes, size);
    }
}

/* The length of the UTF-8 character at `at`, if JSON allows it in a string but a terminal obeys it or a
 * reader takes it for the end of a line; otherwise 0. */
static size_t risky_length(const unsigned char *at)
{
    if (at[0] == 0xc2)
        return at[1] < 0xa0 ? 2 : 0;
    if (at[0] == 0xe2)
        return at[1] == 0x80 && (at[2] | 1) == 0xa9 ? 3 : 0;
    return at[0] == 0x7f;
}

/* `text` is the inside of a JSON string. Its escapes get lower-case digits, as the codec gives them. */
static void put_escaping_risks(struct writer *writer, char *text, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *bytes = (const unsigned char *)text;
    size_t copied = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\\' && text[++i] == 'u')
            for (size_t digit = i + 1; digit <= i + 4; digit++)
                text[digit] = (char)tolower(bytes[digit]);
        size_t length = bytes[i] < 0x7f ? 0 : risky_length(bytes + i);
        if (!length)
            continue;
        unsigned low = length == 3 ? bytes[i + 2] & 0x3fU : bytes[i + length - 1];
        put(writer, text + copied, i - copied);
        put(writer, length == 3 ? "\\u20" : "\\u00", 4);
        put(writer, (char[]){digits[low >> 4], digits[low & 15]}, 2);
        copied = i + length;
    }
    put(writer, text + copied, size - copied);
}

/* Takes the next piece off `text`, without cutting a character. */
static isolet_bytes take_piece(isolet_bytes *text)
{
    size_t size = text->size < PIECE ? text->size : PIECE;
    while (size < text->size && size < PIECE + 3 && (text->data[size] & 0xc0) == 0x80)
        size++;
    isolet_bytes piece = {text->data, size};
    *text = (isolet_bytes){text->data + size, text->size - size};
    return piece;
}

/* Writes it without quotes. False if it is not UTF-8 and `flags` do not allow that. */
static bool put_piece(struct writer *writer, isolet_bytes piece, yyjson_write_flag flags)
{
    char pool[(PIECE + 64) * ESCAPE_MAX];
    yyjson_alc allocator;
    yyjson_mut_val string = {0};
    size_t size;
    yyjson_alc_pool_init(&allocator, pool, sizeof pool);
    yyjson_mut_set_strn(&string, piece.data, piece.size);
    char *quoted = yyjson_mut_val_write_opts(&string, flags, &allocator, &size, NULL);
    if (quoted)
        put_escaping_risks(writer, quoted + 1, size - 2);
    return quoted != NULL;
}

static void put_string(struct writer *writer, isolet_bytes text)
{
    put(writer, "\"", 1);
    while (text.size) {
        isolet_bytes piece = take_piece(&text);
        if (!put_piece(writer, piece, 0))
            put_piece(writer, piece, YYJSON_WRITE_ESCAPE_UNICODE | YYJSON_WRITE_ALLOW_INVALID_UNICODE);
    }
    put(writer, "\"", 1);
}

static void put_scalar(struct writer *writer, yyjson_val *value)
{
    const char *word = yyjson_is_null(value) ? "null" : yyjson_is_true(value) ? "true" : "false";
    if (yyjson_is_str(value))
        put_string(writer, json_bytes(value));
    else if (yyjson_is_raw(value))
        put(writer, yyjson_get_raw(value), yyjson_get_len(value));
    else
        put(writer, word, strlen(word));
}

/* An array or object that is being written. An object's names and values count alike. */
struct level {
    size_t written, count;
    bool is_object;
};

static bool is_tuple(yyjson_val *value)
{
    return yyjson_obj_size(value) == 1 && yyjson_is_arr(yyjson_obj_get(value, "$py:tuple"));
}

/* A document's values lie in the order of their text, so this needs no recursion, however deep they are.
 * A tuple becomes an array if it is inside at least `tuples_from` containers. */
static void put_tree(struct writer *writer, yyjson_val *value, size_t tuples_from)
{
    struct level *levels = NULL;
    size_t depth = 0;
    size_t room = 0;
    do {
        struct level *around = depth ? &levels[depth - 1] : NULL;
        if (around && around->written++)
            put(writer, around->is_object && around->written % 2 == 0 ? ":" : ",", 1);
        if (depth >= tuples_from && is_tuple(value))
            value += 2;
        if (yyjson_is_ctn(value)) {
            bool is_object = yyjson_is_obj(value);
            if (depth == room)
                levels = reallocate(levels, (room = 2 * room + 16) * sizeof *levels);
            levels[depth++] = (struct level){0, yyjson_get_len(value) * (is_object ? 2 : 1), is_object};
            put(writer, is_object ? "{" : "[", 1);
        } else {
            put_scalar(writer, value);
        }
        for (; depth && levels[depth - 1].written == levels[depth - 1].count; depth--)
            put(writer, levels[depth - 1].is_object ? "}" : "]", 1);
        value++;
    } while (depth);
    free(levels);
}

/* The text is known to be JSON, so only a lack of memory can keep it from being parsed. */
static void rewrite(struct evbuffer *out, isolet_bytes json, size_t tuples_from)
{
    struct writer writer;
    yyjson_doc *document = must(yyjson_read(json.data, json.size, YYJSON_READ_NUMBER_AS_RAW));
    start_writing(&writer, out);
    put_tree(&writer, yyjson_doc_get_root(document), tuples_from);
    flush(&writer);
    yyjson_doc_free(document);
}

void json_put_text(struct evbuffer *out, isolet_bytes json)
{
    rewrite(out, json, SIZE_MAX);
}

void json_put_value(struct evbuffer *out, isolet_bytes value)
{
    rewrite(out, value, 0);
}

void json_put_arguments(struct evbuffer *out, isolet_bytes arguments)
{
    rewrite(out, arguments.size ? arguments : isolet_text("null"), 1);
}

void json_put_parsed(struct evbuffer *out, yyjson_val *value)
{
    size_t size;
    char *text = must(yyjson_val_write(value, 0, &size));
    evbuffer_add(out, text, size);
    free(text);
}

void json_put_string(struct evbuffer *out, isolet_bytes text)
{
    struct writer writer;
    start_writing(&writer, out);
    put_string(&writer, text);
    flush(&writer);
}

void json_put_base64(struct evbuffer *out, isolet_bytes content)
{
    put_text(out, "\"");
    put_base64(out, content);
    put_text(out, "\"");
}

/* A control character takes six bytes as JSON, so a file with very many of them does not pass for text. */
static bool is_text(isolet_bytes content)
{
    struct writer counter;
    start_writing(&counter, NULL);
    for (isolet_bytes rest = content; rest.size;)
        if (!put_piece(&counter, take_piece(&rest), 0) ||
            counter.total > 2 * (content.size - rest.size) + GROWTH_ALLOWED)
            return false;
    return true;
}

void json_put_content(struct evbuffer *out, isolet_bytes content)
{
    if (is_text(content)) {
        json_put_string(out, content);
        return;
    }
    put_text(out, "{\"" JSON_BYTES_TAG "\":");
    json_put_base64(out, content);
    put_text(out, "}");
}
