/* What every part of the command and the service needs: memory, error text, time and whole files.
 * Sizes are bounded before anything is allocated, so running out of memory ends the process. */
#ifndef COMMON_SUPPORT_H
#define COMMON_SUPPORT_H

#include <event2/buffer.h>
#include <event2/event.h>
#include <isolet.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIB (UINT64_C(1) << 20)

/* Returns `pointer`, which is not NULL. */
void *must(void *pointer) __attribute__((returns_nonnull));
void *allocate(size_t size);
void *allocate_zeroed(size_t count, size_t size);
void *reallocate(void *pointer, size_t size);

/* Keeps one line on why something cannot be done, for this thread. Returns false. */
bool problem(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *problem_text(void);

double seconds_now(void);

/* Adds `event` to its loop, with this timeout. */
void set_timer(struct event *event, double seconds);

/* Joins the buffer's pieces, and lends them until it changes. */
isolet_bytes bytes_of(struct evbuffer *buffer);
void put_text(struct evbuffer *buffer, const char *text);
void put_base64(struct evbuffer *buffer, isolet_bytes content);

isolet_bytes without_byte_order_mark(isolet_bytes text);

/* Appends all that can be read from `fd`. More than `most` bytes is a problem, with errno EFBIG.
 * `name` is for messages. */
bool read_all(int fd, const char *name, uint64_t most, struct evbuffer *into);
bool read_file(const char *path, uint64_t most, struct evbuffer *into);

/* Sets errno on failure. */
bool write_all(int fd, isolet_bytes bytes);

/* Puts a new file in the place of `name` in one step. Whatever was there, a link too, is replaced and never
 * written to. With `durable`, the bytes are on the disk first. Sets errno on failure. */
bool replace_file(int folder, const char *name, isolet_bytes content, mode_t mode, bool durable);

#endif
