/* An engine's cache of compiled programs. */
#pragma once

#include "program/compiler.h"

struct programs;
struct sha256;

/* Every engine pays for this, so the real set-up waits for the first program. */
isolet_status programs_new(size_t cache_bytes, bool has_workers, struct programs **out);
void programs_free(struct programs *programs);

const struct workers *programs_workers(const struct programs *programs);
isolet_cache_stats programs_stats(const struct programs *programs);
bool programs_contains(const struct programs *programs, isolet_bytes key);

/* A program's place in the cache, which keeps it alive for those who hold it, even once evicted. */
struct cache_entry;

enum { SCOPE_MAX = 128 };

/* Finds the entry of `module` in `scope`, or adds one. `digest` must be the module's. The empty scope is
 * that of isolet_wasm_start's commands, which have no `make_bridge`. */
isolet_status programs_acquire(struct programs *programs, isolet_bytes scope, const struct sha256 *digest,
                               isolet_bytes module, bridge_maker *make_bridge, struct cache_entry **out);

/* Never blocks: NULL while the program is being compiled, or waits its turn for that. */
const struct program *cache_entry_poll(struct cache_entry *entry);

isolet_bytes cache_entry_key(const struct cache_entry *entry);

/* Stops a compilation that nobody else waits for. */
void cache_entry_release(struct cache_entry *entry);
