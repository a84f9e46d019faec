/* Has a pool's instances live in workers. */
#pragma once

#include "memory/pool.h"

/* Starts the first worker, and fails if that cannot be confined. */
isolet_status remote_begin(struct pool *pool, uint64_t program_cache);

/* Call it before pool_free, whether or not the pool has workers. */
void remote_end(struct pool *pool);

/* The import of that number among all of these modules' together, or NULL. */
const struct import *import_numbered(const struct import_module *const *modules, uint64_t number);
