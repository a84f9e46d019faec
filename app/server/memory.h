/* How much memory the process holds, against the operator's bound. Only for the loop's thread. */
#ifndef SERVER_MEMORY_H
#define SERVER_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

/* Returns false after a problem. */
bool memory_start(void);

/* Resident bytes that no file backs, as of a few milliseconds ago. */
uint64_t memory_used(void);

/* Near the bound: no new work is taken. */
bool memory_is_tight(void);

/* The bytes to give up at once, or 0. */
uint64_t memory_excess(void);

/* The most that a reply may ever cost, and what one more may cost now. Any thread may call these. */
uint64_t memory_for_any_reply(void);
uint64_t memory_for_a_reply(void);

#endif
