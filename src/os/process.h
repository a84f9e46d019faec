/* What the `isolet` program needs of the system beyond POSIX. The program links this by itself: it is not
 * in the library, and needs nothing of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Readies the process for the two measures below, and makes it give freed memory back soon.
 * Returns NULL, or with errno set, the name of what cannot be read. */
const char *process_watch_memory(void);

/* Resident bytes that no file backs, of another process or for 0 of this one. */
uint64_t process_private_memory(int process);

/* The bytes that the calling thread has ever touched for the first time. */
uint64_t process_thread_touched(void);

/* Gives the heap's free pages back to the system. */
void process_trim_heap(void);

uint64_t process_machine_memory(void);

/* Opens a folder only to name what is in it, which takes no right to list it. Otherwise it is like openat. */
int process_open_folder(int parent, const char *name, bool follows_link);

/* Lets any thread wake an event loop: `heard` is readable from a ring until doorbell_quiet. */
struct doorbell {
    int heard, rung; /* descriptors, which may be one and the same */
};

/* Sets errno on failure, after which it may still be closed. */
bool doorbell_open(struct doorbell *bell);
void doorbell_ring(const struct doorbell *bell);
void doorbell_quiet(const struct doorbell *bell);
void doorbell_close(const struct doorbell *bell);
