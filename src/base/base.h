/* What every part of the library stands on: errors, time, locks, and bytes. */
#pragma once

#include <isolet.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

/* ---- Errors, for isolet_last_error ---- */

/* Sets this thread's message, with control characters replaced. The arguments may include the last one. */
void error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *error_last(void);

/* Sets the message and evaluates to `status`. */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_nomem() fail(ISOLET_E_NOMEM, "the host is out of memory")

/* Returns from the calling function unless `call` gives ISOLET_OK. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        isolet_status tried_ = (call);                                                                       \
        if (tried_ != ISOLET_OK)                                                                             \
            return tried_;                                                                                   \
    } while (0)

/* ---- The option structs of the public API ---- */

/* Copies a caller's option struct, of any release, over `ours`, which holds the defaults.
 * A NULL `theirs` leaves them. `what` is the struct's type. */
isolet_status options_read(void *ours, const void *theirs, const char *what);

/* ---- Time, in signed nanoseconds ---- */

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
/* Further off than any deadline, and small enough that a few of them can be added. */
#define FOREVER (INT64_MAX / 8)

static inline int64_t time_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t time_now(void)
{
    return time_read(CLOCK_MONOTONIC);
}

static inline int64_t time_from_seconds(double seconds)
{
    return seconds < (double)FOREVER / 1e9 ? (int64_t)(seconds * 1e9) : FOREVER;
}

static inline double time_to_seconds(int64_t time)
{
    return (double)time / 1e9;
}

static inline int64_t time_later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* ---- Locks ---- */

/* The locks on what the library's threads share. Each is for short work, and is one for the whole process.
 *
 * A child of fork() has only the thread that forked, so a lock that another thread held would stay locked for
 * ever. So fork() first takes every lock, in the order of this list, and both processes then release them.
 * A thread that holds one lock may take only a later one. */

enum lock {
    LOCK_PROGRAMS, /* the caches of compiled programs */
    LOCK_WORKERS,  /* the list of worker processes */
    LOCK_POOLS,    /* the idle instances of the Python guest */
    LOCK_ARENAS,   /* the spare arenas */
    LOCK_SIGNALS,  /* the handlers of fault signals */
    LOCK_OS,       /* the descriptors that src/os opens when first needed */
    LOCK_CLOCK,    /* last, so that whoever holds it waits for no other, and time limits are never late */
    LOCK_COUNT,
};

void lock_take(enum lock lock);
void lock_release(enum lock lock);

/* pthread_cond_wait, for a thread that holds `lock`. */
void lock_wait(enum lock lock, pthread_cond_t *condition);

/* ---- A guest's UTF-8, which may be invalid or cut in the middle of a character ---- */

bool utf8_is_valid(isolet_bytes text);

/* The length of `text` without a last character that is only begun. */
size_t utf8_whole_prefix(isolet_bytes text);

/* ---- Growable bytes with a ceiling, and their reader ---- */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LITERAL(text) ((isolet_bytes){"" text, sizeof(text) - 1})

static inline size_t size_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Borrows a NUL-terminated string. NULL counts as empty. */
static inline isolet_bytes bytes_from(const char *text)
{
    return (isolet_bytes){text ? text : "", text ? strlen(text) : 0};
}

static inline bool bytes_equal(isolet_bytes a, isolet_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_start_with(isolet_bytes text, isolet_bytes start)
{
    return text.size >= start.size && bytes_equal((isolet_bytes){text.data, start.size}, start);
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

/* Goes through a buffer that holds structs of that type. */
// NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared here
#define FOR_EACH(type, each, list)                                                                           \
    for (type *each = (type *)(list).data; each && (char *)each < (list).data + (list).size; each++)
// NOLINTEND(bugprone-macro-parentheses)

/* Reads hostile bytes. Running out sets `failed`, and gives zeros and empty strings from then on. */
struct reader {
    isolet_bytes rest;
    bool failed;
};

isolet_bytes reader_take(struct reader *reader, uint64_t size);
uint64_t reader_number(struct reader *reader);
isolet_bytes reader_field(struct reader *reader);
const char *reader_string(struct reader *reader);

/* ---- Hashes ---- */

/* SHA-256 for what must not be forged, and a fast checksum for what must not be damaged. */

struct sha256 {
    uint8_t bytes[32];
};

struct sha256 sha256_of(isolet_bytes bytes);

/* XXH3, which detects accidents and not forgery. Saved state holds these, so it must never change. */
uint64_t checksum_of(isolet_bytes bytes, uint64_t seed);

/* A checksum of text that leaves out addresses, since those depend on the image. An address is up to eight
 * digits between " at 0x" and one of ">,;". It is XXH64, and does not depend on how the text is cut into
 * pieces. Zero it first. */
struct text_digest {
    uint64_t state[11];
    uint64_t recent; /* the last bytes given */
    char digits[8];  /* held back, until it is known whether they are an address */
    uint8_t digit_count;
    bool is_begun, after_mark;
};

/* Counts at most about `most` bytes, and returns how many it did. */
uint64_t text_digest_add(struct text_digest *digest, isolet_bytes text, uint64_t most);
uint64_t text_digest_end(const struct text_digest *digest);
uint64_t text_digest_of(isolet_bytes text);

/* Writes two lower-case digits for each byte, and a NUL. */
void hex_encode(char *out, const uint8_t *bytes, size_t size);
