/* Writing JSON, the same for `isolet run --json` and the service. Whatever is written is one line. */
#pragma once

#include <isolet.h>
#include <yyjson.h>

/* Where text goes, a piece at a time, so that a large result is never in memory twice. */
struct sink {
    void (*put)(void *context, const char *piece, size_t size);
    void (*starve)(void *context); /* memory ran out, so a part of the text is missing */
    void *context;
};

/* Writes a string, with U+FFFD for bytes that are not UTF-8. */
void json_put_string(struct sink out, isolet_bytes text);

void json_put_parsed(struct sink out, yyjson_val *value);

/* Writes one line of JSON that the host has built. It is not parsed, and may hold escapes of lone surrogates.
 */
void json_put_text(struct sink out, isolet_bytes json);

/* These write a guest's tagged JSON, with each tuple as an array. Empty `arguments`, which a result did not
 * keep, are written as null. */
void json_put_value(struct sink out, isolet_bytes value);
void json_put_arguments(struct sink out, isolet_bytes arguments);

/* Base64 as it is, and as a JSON string. */
void base64_put(struct sink out, isolet_bytes content);
void json_put_base64(struct sink out, isolet_bytes content);

/* Writes a file's content: a string if it is text, and otherwise tagged Base64. */
void json_put_content(struct sink out, isolet_bytes content);

/* These three write members of an object, without the braces around them: a result's, then `pending`, which
 * lists the calls that a paused run waits for, and then a call's `name`, `args` and `kwargs`. */
void result_put_members(struct sink out, const isolet_result *result);
void result_put_pending(struct sink out, const isolet_result *result);
void result_put_call(struct sink out, const isolet_call *call);

/* Writes the object that stands for a request which gave no result. */
void result_put_refusal(struct sink out, const char *code, isolet_bytes message);

/* Writes the result of an isolated run, or its refusal. */
void result_put_isolated(struct sink out, const isolet_isolated_reply *reply);

/* Writes an object of the limits that are below those of `most`. */
void limits_put_lowered(struct sink out, const isolet_limits *limits, const isolet_limits *most);
