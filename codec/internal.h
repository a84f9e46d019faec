/* What the codec's files share. Functions return -1 or NULL with a Python exception set. */
#ifndef ISOLET_CODEC_INTERNAL_H
#define ISOLET_CODEC_INTERNAL_H

#include "codec.h"

#define TAG_PREFIX "$py:"
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { DEPTH_MAX = 1000 };

/* ---- text.c ---- */

int codec_grow(struct codec_text *text, size_t more);
int codec_put_string(struct codec_text *text, const char *utf8, size_t size);
int codec_put_integer(struct codec_text *text, long long number);
int codec_put_finite(struct codec_text *text, double number);

static inline int codec_put(struct codec_text *text, const char *bytes, size_t size)
{
    bool fits = size <= text->capacity - text->size && text->size + size <= text->limit;
    if (!fits && codec_grow(text, size) < 0)
        return -1;
    memcpy(text->data + text->size, bytes, size);
    text->size += size;
    return 0;
}

#define PUT(text, literal) codec_put(text, literal, sizeof(literal) - 1)

/* ---- base64.c ---- */

int codec_put_base64(struct codec_text *text, const char *data, size_t size);
PyObject *codec_from_base64(const char *text, size_t length);

/* ---- library.c ---- */

enum library_name {
    LIB_DATETIME,
    LIB_DATE,
    LIB_TIME,
    LIB_TIMEDELTA,
    LIB_TIMEZONE,
    LIB_ZONEINFO,
    LIB_DECIMAL,
    LIB_ENUM,
    LIB_UUID,
    LIB_PATH,
    LIB_NAMESPACE,
    LIB_MAPPING,
    LIB_VIEW,
    LIB_SEQUENCE,
    LIB_ARRAY,
    LIB_SCALAR,
    LIB_SERIES,
    LIB_FRAME,
    LIB_NA,
    LIB_NAT,
    LIB_PERIOD,
    LIB_INTERVAL,
    LIB_FIELDS,
    LIB_PACK,
    LIB_UNPACK,
    LIB_COUNT
};

/* The standard library's objects, found on first use and kept for one encoding or decoding. */
struct library {
    PyObject *objects[LIB_COUNT];
    PyObject *zones; /* key -> ZoneInfo, or None where this side lacks it */
};

/* Lends the object, importing its module if need be. */
PyObject *codec_library_get(struct library *library, enum library_name name);

/* isinstance, which imports nothing: a class that was never imported has no instances. */
int codec_library_is(struct library *library, PyObject *value, enum library_name name);

/* Calls the object with one argument. */
PyObject *codec_library_call(struct library *library, enum library_name name, PyObject *argument);

void codec_library_clear(struct library *library);

/* ---- plain.c ---- */

/* What stands for `value` on the wire. */
struct plain {
    PyObject *data;  /* owned; NULL if the value cannot cross */
    const char *tag; /* `data` is this tag's content; or NULL */
    bool as_list;    /* `data` is to be iterated */
};

int codec_plain(struct library *library, PyObject *value, struct plain *plain);

/* ---- frames.c ---- */

PyObject *codec_from_numpy(struct library *library, PyObject *array);
PyObject *codec_from_series(struct library *library, PyObject *series);
PyObject *codec_from_frame(struct library *library, PyObject *frame);

/* As codec_plain, by columns. It leaves `data` NULL for anything but an array, a Series or a DataFrame. */
int codec_pack(struct library *library, PyObject *value, struct plain *plain);
PyObject *codec_unpack(struct library *library, const char *tag, PyObject *content);

/* ---- times.c ---- */

/* Between a datetime or a time, as `type` says, and its tag's content. */
PyObject *codec_time_content(struct library *library, enum library_name type, PyObject *value);
PyObject *codec_time_from(struct library *library, enum library_name type, PyObject *content);

/* ---- collisions.c ---- */

struct key {
    Py_hash_t hash;
    uint32_t weight; /* its size; a comparison takes time in step with the larger of two */
    bool costly;     /* or with the square of that, if either key holds a frozenset or a Decimal */
};

/* Refuses keys whose insertion, in this order, would take more than linear work and `slack`, which it
 * draws down. The keys must be distinct. */
int codec_check_collisions(const struct key *keys, size_t count, bool is_set, uint64_t *slack);

#endif
