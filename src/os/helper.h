/* Starts and ends the library's helper programs. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

enum { HELPER_DESCRIPTORS_MAX = 4, HELPER_ARGUMENTS_MAX = 2 };

struct helper {
    const char *name, *role; /* its file in the installation, and what a message calls it */
    const char *arguments[HELPER_ARGUMENTS_MAX]; /* up to the first NULL */
    const char *variable;                        /* all of its environment; or NULL */
    int descriptors[HELPER_DESCRIPTORS_MAX];     /* which it gets as 0, 1 and so on; -1 for /dev/null */
    int descriptor_count;
};

isolet_status helper_start(const struct helper *helper, pid_t *process);

/* Kills it if it is still there, and waits for it. */
void helper_end(pid_t process);
