/* Base64, straight into the text and out of it. A frame's columns cross like this, and binascii takes three
 * times as long over them. */
#include "internal.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void put_group(char *out, uint32_t bits)
{
    out[0] = digits[bits >> 18];
    out[1] = digits[bits >> 12 & 63];
    out[2] = digits[bits >> 6 & 63];
    out[3] = digits[bits & 63];
}

int codec_put_base64(struct codec_text *text, const char *data, size_t size)
{
    const uint8_t *in = (const uint8_t *)data;
    size_t length = (size + 2) / 3 * 4;
    if ((length > text->capacity - text->size || text->size + length > text->limit) &&
        codec_grow(text, length) < 0)
        return -1;
    char *out = text->data + text->size;
    for (; size >= 3; size -= 3, in += 3, out += 4)
        put_group(out, (uint32_t)in[0] << 16 | (uint32_t)in[1] << 8 | in[2]);
    if (size) {
        put_group(out, (uint32_t)in[0] << 16 | (size > 1 ? (uint32_t)in[1] << 8 : 0));
        memset(out + size + 1, '=', 3 - size);
    }
    text->size += length;
    return 0;
}

/* One more than each digit's value, so that anything else is 0. */
#define RUN_2(digit, value) [digit] = (value) + 1, [(digit) + 1] = (value) + 2
#define RUN_8(digit, value)                                                                                  \
    RUN_2(digit, value), RUN_2((digit) + 2, (value) + 2), RUN_2((digit) + 4, (value) + 4),                   \
        RUN_2((digit) + 6, (value) + 6)
#define RUN_26(digit, value)                                                                                 \
    RUN_8(digit, value), RUN_8((digit) + 8, (value) + 8), RUN_8((digit) + 16, (value) + 16),                 \
        RUN_2((digit) + 24, (value) + 24)
static const uint8_t values[256] = {RUN_26('A', 0), RUN_26('a', 26), RUN_8('0', 52),
                                    RUN_2('8', 60), ['+'] = 63,      ['/'] = 64};

/* A wrong digit sets bits above the 24th. */
static uint32_t read_group(const uint8_t *in)
{
    return (values[in[0]] - 1U) << 18 | (values[in[1]] - 1U) << 12 | (values[in[2]] - 1U) << 6 |
           (values[in[3]] - 1U);
}

PyObject *codec_from_base64(const char *text, size_t length)
{
    const uint8_t *in = (const uint8_t *)text;
    size_t padding = length < 4 || in[length - 1] != '=' ? 0 : 1 + (in[length - 2] == '=');
    size_t size = length / 4 * 3 - padding;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!bytes)
        return NULL;
    char *out = PyBytes_AsString(bytes);
    uint32_t all = 0;
    for (; size >= 3; size -= 3, in += 4, out += 3) {
        uint32_t bits = read_group(in);
        all |= bits;
        out[0] = (char)(bits >> 16);
        out[1] = (char)(bits >> 8);
        out[2] = (char)bits;
    }
    uint32_t last = size ? read_group((const uint8_t[]){in[0], in[1], size > 1 ? in[2] : 'A', 'A'}) : 0;
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(last >> (16 - 8 * i));
    if (length % 4 == 0 && (all | last) >> 24 == 0)
        return bytes;
    Py_DECREF(bytes);
    return PyErr_Format(PyExc_ValueError, "not Base64");
}
