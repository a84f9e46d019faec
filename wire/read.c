/* Reads JSON that a person or a client wrote, and says in plain words what is wrong with it. */
#include "wire/read.h"

#include "wire/limits.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Problems ---- */

static _Thread_local char latest_problem[1024];

bool problem(const char *format, ...)
{
    char text[sizeof latest_problem]; /* an argument may be the previous problem */
    int error = errno;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(latest_problem, text, sizeof text);
    errno = error;
    return false;
}

const char *problem_text(void)
{
    return latest_problem;
}

/* ---- Parsing ---- */

#define FLOAT(word) "{\"$py:float\":\"" word "\"}"

isolet_bytes without_byte_order_mark(isolet_bytes text)
{
    size_t mark = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return (isolet_bytes){text.data + mark, text.size - mark};
}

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

/* Gives NaN and the infinities the codec's tagged form. They are the numbers that start with no digit. */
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

/* ---- Fields ---- */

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
    if (kind == JSON_NAME && memchr(yyjson_get_str(value), 0, yyjson_get_len(value)))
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

/* ---- Limits ---- */

static bool read_limit(const struct limit *limit, yyjson_val *value, const isolet_limits *most,
                       isolet_limits *limits)
{
    if (limit->kind == LIMIT_SECONDS)
        *limit_seconds(limits, limit) = strtod(yyjson_get_raw(value), NULL);
    else if (!json_count(value, limit->name, limit_amount(limits, limit)))
        return false;
    if (limit_value(limits, limit) > limit_value(most, limit))
        return problem("%s must be at most %.15g, the limit of this service", limit->name,
                       limit_value(most, limit));
    return limit->kind != LIMIT_SECONDS || limit_value(limits, limit) > 0 ||
           problem("%s must be above 0 seconds", limit->name);
}

bool limits_from_json(yyjson_val *object, const isolet_limits *most, uint64_t least_memory,
                      isolet_limits *limits)
{
    if (!object)
        return true;
    yyjson_val *given[LIMIT_ROWS] = {0};
    struct json_field fields[LIMIT_ROWS + 1] = {0};
    for (size_t i = 0, count = 0; i < LIMIT_ROWS; i++)
        if (!limit_table[i].operator_only)
            fields[count++] = (struct json_field){limit_table[i].name, JSON_NUMBER, &given[i], false};
    if (!json_fields(object, "limits", fields))
        return false;
    for (size_t i = 0; i < LIMIT_ROWS; i++)
        if (given[i] && !read_limit(&limit_table[i], given[i], most, limits))
            return problem("limits.%s", problem_text());
    if (limits->memory < least_memory)
        return problem("limits.memory must be at least %" PRIu64 " bytes, which Python starts with",
                       least_memory);
    return limits->message > 0 || problem("limits.message must be above 0 bytes");
}
