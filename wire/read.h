/* Reading JSON. A function here that returns false or NULL has left the reason in problem_text(). */
#pragma once

#include <isolet.h>
#include <yyjson.h>

#define JSON_BYTES_TAG "$py:bytes"

/* Keeps one line on why something cannot be done, for this thread. Returns false, and leaves errno alone.
 * This is apart from isolet_last_error, which only the library can set. */
bool problem(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *problem_text(void);

/* Numbers stay as text, so that they pass through exactly. NULL after a problem that names `what`. */
yyjson_doc *json_parse(isolet_bytes text, const char *what);

/* The same for what a person or Python wrote: comments, trailing commas, NaN and Infinity may be there. */
yyjson_doc *json_parse_value(isolet_bytes text, const char *what);

isolet_bytes without_byte_order_mark(isolet_bytes text);

enum json_kind { JSON_ANY, JSON_BOOLEAN, JSON_NUMBER, JSON_STRING, JSON_NAME, JSON_ARRAY, JSON_OBJECT };

struct json_field {
    const char *name; /* NULL ends a table */
    enum json_kind kind;
    yyjson_val **found; /* gets the member, or NULL. A null counts as absent, unless the kind is JSON_ANY */
    bool required;
};

/* JSON_NAME is a string without a NUL. A problem names `where`. */
bool json_expect(yyjson_val *value, enum json_kind kind, const char *where);

/* Finds the members of an object, and refuses any other. `where` is its path, or "" for the top. */
bool json_fields(yyjson_val *object, const char *where, const struct json_field *fields);

/* A whole number of 0 or more. */
bool json_count(yyjson_val *value, const char *where, uint64_t *out);

isolet_bytes json_bytes(yyjson_val *string);

/* Sets the limits that `object` names, if it is not NULL. None may be above that of `most`. */
bool limits_from_json(yyjson_val *object, const isolet_limits *most, uint64_t least_memory,
                      isolet_limits *limits);
