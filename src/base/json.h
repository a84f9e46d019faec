/* JSON that the library passes on without decoding it. */
#pragma once

#include "base/base.h"

#include <yyjson.h>

/* Checks that `text` is one JSON value, of `type` unless that is YYJSON_TYPE_NONE; calls it `what`. */
isolet_status json_check(isolet_bytes text, yyjson_type type, const char *what);

/* Checks that `text` is an array of `count` elements with no white space outside them, and lends each.
 * `*has_repeats` says whether any object in it has two members of one name, which readers disagree on.
 * Fails with ISOLET_E_ARGUMENT or ISOLET_E_NOMEM, and sets no message. */
isolet_status json_split(isolet_bytes text, isolet_bytes *elements, size_t count, bool *has_repeats);

/* Appends `text` as a JSON string, with U+FFFD for what is not UTF-8. */
void json_quote(struct buffer *buffer, isolet_bytes text);
