/* The body of a reply, held so that it costs no more than what it tells.
 *
 * JSON can be six times the size of its content, and a hole in a file has no content at all. So a large body
 * is compressed as it is written, and is expanded a piece at a time as its client takes it. A waiting run
 * keeps its latest reply and may send it on many connections, which all share this one copy.
 *
 * A worker seals a reply that it has written. From then on it is only for the loop's thread. */
#ifndef SERVER_REPLY_H
#define SERVER_REPLY_H

#include <event2/buffer.h>
#include <stdbool.h>
#include <stdint.h>

struct reply;

struct reply *reply_new(void);

/* Where to append, until the reply is sealed. Its contents may be taken away at any append. */
struct evbuffer *reply_text(struct reply *reply);

/* Empties the reply. A bounded one stops keeping what is appended once it costs more than memory_for_a_reply.
 */
void reply_restart(struct reply *reply, bool is_bounded);

/* False if it has stopped keeping. */
bool reply_is_whole(const struct reply *reply);

void reply_seal(struct reply *reply);

struct reply *reply_share(struct reply *reply);

/* Accepts NULL. */
void reply_release(struct reply *reply);

/* The bytes that a client gets. */
uint64_t reply_size(const struct reply *reply);

/* Whether it is worth giving up when memory is short. Accepts NULL. */
bool reply_is_large(const struct reply *reply);

/* Appends the piece at `*place`, which starts as 0, and moves that on. Returns whether another follows. */
bool reply_read(const struct reply *reply, size_t *place, struct evbuffer *out);

#endif
