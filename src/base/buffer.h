/* Growable bytes with a ceiling, and the reader for what they encode. */
#ifndef ISOLET_BASE_BUFFER_H
#define ISOLET_BASE_BUFFER_H

#include <isolet.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LITERAL(text) ((isolet_bytes){"" text, sizeof(text) - 1})

/* Borrows a NUL-terminated string. NULL counts as empty. */
static inline isolet_bytes bytes_from(const char *text)
{
    return (isolet_bytes){text ? text : "", text ? strlen(text) : 0};
}

static inline bool bytes_equal(isolet_bytes a, isolet_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* The first append that fails sets `status` and turns later ones into nothing, so check once at the end. */
struct buffer {
    char *data;
    size_t size, capacity;
    size_t ceiling;
    isolet_status status; /* ISOLET_E_LIMIT past the ceiling, or ISOLET_E_NOMEM */
};

#define BUFFER(limit) ((struct buffer){.ceiling = (limit)})
/* For what no guest or client can make larger, such as the parts of an image. */
#define TRUSTED_BUFFER BUFFER(SIZE_MAX)

/* A ceiling of `count` times `each`, plus `extra`. A limit may be any number, so this stops at the largest.
 */
static inline size_t buffer_bound(uint64_t count, size_t each, size_t extra)
{
    return count > (SIZE_MAX - extra) / each ? SIZE_MAX : count * each + extra;
}

/* A buffer that holds `bytes` and cannot grow. Check its status. */
struct buffer buffer_copy(isolet_bytes bytes);

/* Adds `size` bytes for the caller to fill; NULL on failure. There is always room for a NUL after them. */
char *buffer_extend(struct buffer *buffer, size_t size);
/* Gives an empty buffer room for `size` bytes that read as zeros, and take no memory until they are written.
 */
void buffer_reserve_zeros(struct buffer *buffer, size_t size);
void buffer_put(struct buffer *buffer, const void *data, size_t size);
void buffer_put_bytes(struct buffer *buffer, isolet_bytes bytes);
/* Appends `text` with U+FFFD in place of what is not UTF-8. */
void buffer_put_lossy(struct buffer *buffer, isolet_bytes text);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Unsigned LEB128. */
void buffer_put_number(struct buffer *buffer, uint64_t number);
/* A number, then that many bytes. */
void buffer_put_field(struct buffer *buffer, isolet_bytes bytes);
/* A field that ends in a NUL, so that a reader can lend it as a string. */
void buffer_put_string(struct buffer *buffer, const char *text);

/* Returns `status`, with an error message that calls the contents `what`. */
isolet_status buffer_check(const struct buffer *buffer, const char *what);

/* Takes out `size` bytes from the middle. */
void buffer_remove(struct buffer *buffer, void *start, size_t size);
/* Cuts the contents back and forgets any failure. */
void buffer_truncate(struct buffer *buffer, size_t size);
/* Frees the contents; the buffer can be used again. */
void buffer_clear(struct buffer *buffer);
/* Hands the contents over if buffer_check allows, and clears the buffer either way. */
isolet_status buffer_finish(struct buffer *buffer, const char *what, isolet_buffer *out);
/* Frees what buffer_finish handed over. */
void buffer_release(isolet_buffer *buffer);

static inline isolet_bytes buffer_bytes(const struct buffer *buffer)
{
    return (isolet_bytes){buffer->data ? buffer->data : "", buffer->size};
}

/* Reads hostile bytes. Running out sets `failed`, and gives zeros and empty strings from then on. */
struct reader {
    isolet_bytes rest;
    bool failed;
};

isolet_bytes reader_take(struct reader *reader, uint64_t size);
uint64_t reader_number(struct reader *reader);
isolet_bytes reader_field(struct reader *reader);
const char *reader_string(struct reader *reader);

#endif
