/* An engine's image, and the restored instances of it that wait for a run. Threads may share a pool. */
#ifndef ISOLET_MEMORY_POOL_H
#define ISOLET_MEMORY_POOL_H

#include "memory/instance.h"

#include <limits.h>

struct pool {
    struct image image;
    struct blueprint blueprint;
    isolet_restore restore;
    const char *restore_reason;
    bool verify;
    struct instance *idle;
    size_t idle_count;
    _Atomic size_t in_use;
    char path[PATH_MAX], id[17];
};

isolet_status pool_new(const isolet_engine_options *options, define_imports_fn define, struct pool **out);
void pool_free(struct pool *pool);
void pool_describe(const struct pool *pool, isolet_engine_info *info);

/* What a fresh run starts from in the pool's restore mode. */
enum slot_content pool_content(const struct pool *pool);

/* An instance whose memory is the image, unless SLOT_BLANK, with `pages` from slot_save on top, unless empty.
 */
isolet_status pool_acquire(struct pool *pool, enum slot_content content, isolet_bytes pages,
                           uint64_t memory_limit, struct instance **out);

/* Takes an instance back, in whatever state, and restores or destroys it. Only verifying can fail. */
isolet_status pool_release(struct pool *pool, struct instance *instance);

#endif
