/* JSON text under construction. */
#include "internal.h"

enum { FIRST_CAPACITY = 256 };

int codec_grow(struct codec_text *text, size_t more)
{
    if (text->size > text->limit || more > text->limit - text->size) {
        PyErr_Format(PyExc_ValueError, "the data is larger than the message limit of %zu bytes", text->limit);
        return -1;
    }
    size_t needed = text->size + more;
    size_t capacity = needed < text->limit / 2 ? needed * 2 : text->limit;
    if (capacity < FIRST_CAPACITY)
        capacity = FIRST_CAPACITY;
    char *data = realloc(text->owned ? text->data : NULL, capacity);
    if (!data) {
        PyErr_NoMemory();
        return -1;
    }
    if (!text->owned && text->size)
        memcpy(data, text->data, text->size);
    text->data = data;
    text->capacity = capacity;
    text->owned = true;
    return 0;
}

int codec_append(struct codec_text *text, const char *bytes, size_t size)
{
    return size ? codec_put(text, bytes, size) : 0;
}

void codec_text_clear(struct codec_text *text)
{
    if (text->owned)
        free(text->data);
    *text = (struct codec_text){.limit = text->limit, .frames = text->frames};
}

static bool needs_escape(unsigned char byte)
{
    return byte < ' ' || byte == '"' || byte == '\\';
}

/* needs_escape for any of eight bytes: subtracting borrows from the top bit of a byte that is too small. */
static bool word_needs_escape(const char *bytes)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t borrows = (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return borrows & ~word & ones * 0x80;
}

static size_t unescaped_length(const char *bytes, size_t size)
{
    size_t length = 0;
    while (size - length >= sizeof(uint64_t) && !word_needs_escape(bytes + length))
        length += sizeof(uint64_t);
    while (length < size && !needs_escape((unsigned char)bytes[length]))
        length++;
    return length;
}

static int put_escape(struct codec_text *text, unsigned char byte)
{
    static const char letters[] = {['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    if (letters[byte])
        return codec_put(text, (char[]){'\\', letters[byte]}, 2);
    static const char digits[] = "0123456789abcdef";
    return codec_put(text, (char[]){'\\', 'u', '0', '0', digits[byte >> 4], digits[byte & 15]}, 6);
}

int codec_put_string(struct codec_text *text, const char *utf8, size_t size)
{
    if (PUT(text, "\"") < 0)
        return -1;
    for (;;) {
        size_t length = unescaped_length(utf8, size);
        if (codec_put(text, utf8, length) < 0)
            return -1;
        if (length == size)
            return PUT(text, "\"");
        if (put_escape(text, (unsigned char)utf8[length]) < 0)
            return -1;
        utf8 += length + 1;
        size -= length + 1;
    }
}

int codec_encode_text(struct codec_text *text, PyObject *string)
{
    PyObject *utf8 = PyUnicode_AsEncodedString(string, "utf-8", "replace");
    if (!utf8)
        return -1;
    int status = codec_put_string(text, PyBytes_AsString(utf8), (size_t)PyBytes_Size(utf8));
    Py_DECREF(utf8);
    return status;
}

/* Several times quicker than snprintf or a call into yyjson, and integers are the commonest values. */
int codec_put_integer(struct codec_text *text, long long number)
{
    char digits[24];
    char *start = digits + sizeof digits;
    unsigned long long rest = number < 0 ? -(unsigned long long)number : (unsigned long long)number;
    do {
        *--start = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (number < 0)
        *--start = '-';
    return codec_put(text, start, (size_t)(digits + sizeof digits - start));
}

int codec_put_finite(struct codec_text *text, double number)
{
    void *pool[64];
    yyjson_alc allocator;
    yyjson_alc_pool_init(&allocator, pool, sizeof pool);
    yyjson_mut_val value = {0};
    yyjson_mut_set_real(&value, number);
    size_t size;
    const char *digits = yyjson_mut_val_write_opts(&value, 0, &allocator, &size, NULL);
    if (!digits) {
        PyErr_NoMemory();
        return -1;
    }
    return codec_put(text, digits, size);
}
