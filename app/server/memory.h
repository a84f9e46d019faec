/* How near the service and its tenants are to the memory that the operator allows. These are only for the
 * loop's thread, unless it says otherwise. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tenant;

/* Returns false after a problem. */
bool memory_start(void);

/* Resident bytes that no file backs, as of a few milliseconds ago. */
uint64_t memory_used(void);

/* Near the bound: no new work is taken. */
bool memory_is_tight(void);

/* The bytes to give up at once, or 0. */
uint64_t memory_excess(void);

/* Whether `bytes` more would stay within the bound. */
bool memory_has_room(uint64_t bytes);

/* What one more reply may cost: a quarter of the bound, or what is left of it. Any thread may call it. */
uint64_t memory_for_a_reply(void);

/* ---- The same for one tenant and its quota ---- */

uint64_t memory_used_by(const struct tenant *tenant);
bool memory_is_tight_for(const struct tenant *tenant);
uint64_t memory_excess_of(const struct tenant *tenant);
