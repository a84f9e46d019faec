/* Python values to and from tagged JSON (docs/values.md). One source serves the guest and the SDK,
 * so it keeps to the limited API of Python 3.10, and treats all text that it decodes as hostile. */
#ifndef ISOLET_CODEC_H
#define ISOLET_CODEC_H

#include <Python.h>
#include <stdbool.h>
#include <yyjson.h>

/* Text under construction. Set `limit`, and zero the rest; or lend first storage as `data` and `capacity`. */
struct codec_text {
    char *data;
    size_t size, capacity;
    size_t limit; /* the `message` limit */
    bool frames;  /* arrays, Series and DataFrames are written as themselves */
    bool owned;   /* `data` is from malloc */
};

/* These return 0, or -1 with a Python exception set; passing `limit` is a ValueError that names it. */
int codec_append(struct codec_text *text, const char *bytes, size_t size);

/* Appends `value`. Something that cannot cross is a TypeError, and a cycle or too much depth a ValueError;
 * each names the path to it, starting from `root`, such as "args". */
int codec_encode(struct codec_text *text, PyObject *value, const char *root);

/* Appends a str as a plain JSON string, with '?' for a lone surrogate. */
int codec_encode_text(struct codec_text *text, PyObject *string);

void codec_text_clear(struct codec_text *text);

/* The flags with which a document for codec_decode_value must be read. */
#define CODEC_READ_FLAGS YYJSON_READ_BIGNUM_AS_RAW

/* These return a new reference, or NULL with ValueError or MemoryError set. They take linear time.
 * Without `frames`, the tags of arrays, Series and DataFrames are refused. */
PyObject *codec_decode(const char *json, size_t size, bool frames);
PyObject *codec_decode_value(yyjson_val *value, bool frames);

#endif
