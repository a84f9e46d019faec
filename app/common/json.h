/* Reading and writing the JSON of the command line and the service. Whatever is written is one line. */
#ifndef COMMON_JSON_H
#define COMMON_JSON_H

#include <event2/buffer.h>
#include <isolet.h>
#include <yyjson.h>

/* Numbers stay as text, so that they pass through exactly. NULL after a problem that names `what`. */
yyjson_doc *json_parse(isolet_bytes text, const char *what);

/* The same for what a person or Python wrote: comments, trailing commas, NaN and Infinity may be there. */
yyjson_doc *json_parse_value(isolet_bytes text, const char *what);
yyjson_doc *json_parse_file(const char *path, uint64_t most);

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

/* Appends what a string of Base64 holds. */
bool json_decode_base64(yyjson_val *string, const char *where, struct evbuffer *out);

/* Appends a parsed value. */
void json_put_parsed(struct evbuffer *out, yyjson_val *value);

/* These three take text that is known to be JSON. They write it anew from its parsed tree, and never edit it
 * as text, so nothing in it can reach outside its own value. The last two take the library's tagged JSON, and
 * write each tuple as an array. Empty `arguments`, which a result did not keep, are written as null. */
void json_put_text(struct evbuffer *out, isolet_bytes json);
void json_put_value(struct evbuffer *out, isolet_bytes value);
void json_put_arguments(struct evbuffer *out, isolet_bytes arguments);

/* Appends a string, with U+FFFD for bytes that are not UTF-8. */
void json_put_string(struct evbuffer *out, isolet_bytes text);

void json_put_base64(struct evbuffer *out, isolet_bytes content);

/* Appends a string if `content` is UTF-8 text, and otherwise the tagged form of bytes. */
void json_put_content(struct evbuffer *out, isolet_bytes content);

#define JSON_BYTES_TAG "$py:bytes"

#endif
