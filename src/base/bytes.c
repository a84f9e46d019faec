/* Bytes and text: checks and repairs UTF-8, grows buffers up to a ceiling, and reads the numbers and fields
 * that they encode. */
#include "base/base.h"
#include "os/pages.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- UTF-8 ---- */

struct sequence {
    size_t size;   /* bytes that belong together; at least one */
    size_t wanted; /* bytes that its first one announces; 0 if that cannot start a character */
};

/* The narrow ranges of a second byte rule out overlong forms, surrogates and anything past U+10FFFF. */
static struct sequence sequence_at(const uint8_t *at, size_t left)
{
    uint8_t first = at[0];
    if (first < 0x80)
        return (struct sequence){1, 1};
    if (first < 0xc2 || first > 0xf4)
        return (struct sequence){1, 0};
    struct sequence found = {1, 2U + (first >= 0xe0) + (first >= 0xf0)};
    uint8_t low = 0x80;
    uint8_t high = 0xbf;
    if (first == 0xe0 || first == 0xf0)
        low = first == 0xe0 ? 0xa0 : 0x90;
    if (first == 0xed || first == 0xf4)
        high = first == 0xed ? 0x9f : 0x8f;
    while (found.size < found.wanted && found.size < left && at[found.size] >= low &&
           at[found.size] <= high) {
        found.size++;
        low = 0x80;
        high = 0xbf;
    }
    return found;
}

/* The length of the valid text that `text` begins with. */
static size_t utf8_valid_prefix(isolet_bytes text)
{
    size_t at = 0;
    while (at < text.size) {
        struct sequence found = sequence_at((const uint8_t *)text.data + at, text.size - at);
        if (found.size != found.wanted)
            break;
        at += found.size;
    }
    return at;
}

bool utf8_is_valid(isolet_bytes text)
{
    return utf8_valid_prefix(text) == text.size;
}

size_t utf8_whole_prefix(isolet_bytes text)
{
    for (size_t left = 1; left <= 3 && left <= text.size; left++) {
        struct sequence found = sequence_at((const uint8_t *)text.data + text.size - left, left);
        if (found.size == left && found.wanted > left)
            return text.size - left;
    }
    return text.size;
}

/* For text that begins with invalid bytes: how many of them one U+FFFD stands for in WHATWG's decoder. */
static size_t utf8_invalid_prefix(isolet_bytes text)
{
    return sequence_at((const uint8_t *)text.data, text.size).size;
}

/* ---- Buffers and readers ---- */

enum { FIRST_CAPACITY = 240 };

void buffer_release(isolet_buffer *buffer)
{
    free(buffer->data);
    *buffer = (isolet_buffer){0};
}

static bool grow_capacity(struct buffer *buffer, size_t needed)
{
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
    if (capacity > buffer->ceiling)
        capacity = buffer->ceiling;
    if (capacity < needed)
        capacity = needed;
    char *data = capacity < PTRDIFF_MAX ? realloc(buffer->data, capacity + 1) : NULL;
    if (!data)
        return false;
    os_expect_to_fill(data, capacity + 1);
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

char *buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->status)
        return NULL;
    if (size > buffer->ceiling || buffer->size > buffer->ceiling - size) {
        buffer->status = ISOLET_E_LIMIT;
        return NULL;
    }
    if ((!buffer->data || buffer->size + size > buffer->capacity) &&
        !grow_capacity(buffer, buffer->size + size)) {
        buffer->status = ISOLET_E_NOMEM;
        return NULL;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void buffer_reserve_zeros(struct buffer *buffer, size_t size)
{
    buffer_clear(buffer);
    buffer->data = size < PTRDIFF_MAX ? calloc(size + 1, 1) : NULL;
    buffer->capacity = buffer->data ? size : 0;
    buffer->status = buffer->data ? ISOLET_OK : ISOLET_E_NOMEM;
}

void buffer_put(struct buffer *buffer, const void *data, size_t size)
{
    char *room = size ? buffer_extend(buffer, size) : NULL;
    if (room)
        memcpy(room, data, size);
}

void buffer_put_bytes(struct buffer *buffer, isolet_bytes bytes)
{
    buffer_put(buffer, bytes.data, bytes.size);
}

struct buffer buffer_copy(isolet_bytes bytes)
{
    struct buffer copy = BUFFER(bytes.size);
    buffer_put_bytes(&copy, bytes);
    return copy;
}

void buffer_put_lossy(struct buffer *buffer, isolet_bytes text)
{
    struct reader reader = {text, false};
    while (reader.rest.size) {
        buffer_put_bytes(buffer, reader_take(&reader, utf8_valid_prefix(reader.rest)));
        if (reader.rest.size) {
            reader_take(&reader, utf8_invalid_prefix(reader.rest));
            buffer_put_bytes(buffer, LITERAL("\xef\xbf\xbd"));
        }
    }
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = size > 0 ? buffer_extend(buffer, (size_t)size) : NULL;
    if (!room)
        return;
    va_start(arguments, format);
    (void)vsnprintf(room, (size_t)size + 1, format, arguments);
    va_end(arguments);
}

void buffer_put_number(struct buffer *buffer, uint64_t number)
{
    uint8_t encoded[10];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        encoded[size++] = (uint8_t)(number | 0x80);
    encoded[size++] = (uint8_t)number;
    buffer_put(buffer, encoded, size);
}

void buffer_put_field(struct buffer *buffer, isolet_bytes bytes)
{
    buffer_put_number(buffer, bytes.size);
    buffer_put_bytes(buffer, bytes);
}

void buffer_put_string(struct buffer *buffer, const char *text)
{
    isolet_bytes bytes = bytes_from(text);
    bytes.size++;
    buffer_put_field(buffer, bytes);
}

isolet_status buffer_check(const struct buffer *buffer, const char *what)
{
    if (buffer->status == ISOLET_E_LIMIT)
        return fail(ISOLET_E_LIMIT, "%s is larger than its limit of %zu bytes", what, buffer->ceiling);
    return buffer->status ? fail_nomem() : ISOLET_OK;
}

void buffer_remove(struct buffer *buffer, void *start, size_t size)
{
    buffer->size -= size;
    memmove(start, (char *)start + size, (size_t)(buffer->data + buffer->size - (char *)start));
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    buffer->size = size;
    buffer->status = ISOLET_OK;
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = BUFFER(buffer->ceiling);
}

isolet_status buffer_finish(struct buffer *buffer, const char *what, isolet_buffer *out)
{
    char *end = buffer_extend(buffer, 0);
    isolet_status status = buffer_check(buffer, what);
    if (end) {
        *end = '\0';
        *out = (isolet_buffer){buffer->data, buffer->size};
        buffer->data = NULL;
    }
    buffer_clear(buffer);
    return status;
}

static void reader_fail(struct reader *reader)
{
    *reader = (struct reader){LITERAL(""), true};
}

isolet_bytes reader_take(struct reader *reader, uint64_t size)
{
    if (size > reader->rest.size)
        reader_fail(reader);
    if (reader->failed || size == 0)
        return LITERAL("");
    isolet_bytes taken = {reader->rest.data, size};
    reader->rest.data += size;
    reader->rest.size -= size;
    return taken;
}

uint64_t reader_number(struct reader *reader)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && reader->rest.size; shift += 7) {
        uint8_t byte = (uint8_t)*reader_take(reader, 1).data;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    reader_fail(reader);
    return 0;
}

isolet_bytes reader_field(struct reader *reader)
{
    return reader_take(reader, reader_number(reader));
}

const char *reader_string(struct reader *reader)
{
    isolet_bytes field = reader_field(reader);
    if (field.size && memchr(field.data, '\0', field.size) == field.data + field.size - 1)
        return field.data;
    reader_fail(reader);
    return "";
}
