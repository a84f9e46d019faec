/* Confines a helper program that is to read or run hostile input. Only the helpers link this. */
#pragma once

#include "base/base.h"

/* None of them can make a process or a socket, write to a file, or signal or trace another process. */
enum confinement {
    CONFINE_WORKER,   /* has memory and threads, and can neither open, read nor close a descriptor */
    CONFINE_COMPILER, /* can also read and write the descriptors that it has */
    CONFINE_CHECKER,  /* can also start `program`, and read that, the working directory and the system's
                         libraries */
};

/* Call it before there is a second thread. `*layers` names those that are in force. Landlock is left out
 * where the kernel lacks it, and then a checker can read what its user can. Any other lack is a failure. */
isolet_status confine(enum confinement kind, const char *program, const char **layers);
