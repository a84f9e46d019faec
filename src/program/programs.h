/* An engine's cache of compiled programs. */
#ifndef ISOLET_PROGRAM_PROGRAMS_H
#define ISOLET_PROGRAM_PROGRAMS_H

#include <isolet.h>

struct programs;
struct program;
struct sha256;

/* Every engine pays for this, so the real set-up waits for the first program. */
isolet_status programs_new(size_t cache_bytes, struct programs **out);
void programs_free(struct programs *programs);

/* A program's place in the cache, which keeps it alive for those who hold it, even once evicted. */
struct cache_entry;

enum { SCOPE_MAX = 128 };

/* Finds the entry of `module` in `scope`, or adds one. `digest` must be the module's. The empty scope is
 * that of plain WASI commands. */
isolet_status programs_acquire(struct programs *programs, isolet_bytes scope, const struct sha256 *digest,
                               isolet_bytes module, struct cache_entry **out);

/* Never blocks: NULL while the program is being compiled, or waits its turn for that. */
const struct program *entry_poll(struct cache_entry *entry);

isolet_bytes entry_key(const struct cache_entry *entry);

/* Stops a compilation that nobody else waits for. */
void entry_release(struct cache_entry *entry);

#endif
