/* Reads the option structs of the public API. */
#ifndef ISOLET_BASE_OPTIONS_H
#define ISOLET_BASE_OPTIONS_H

#include <isolet.h>

/* Copies a caller's option struct, of any release, over `ours`, which holds the defaults.
 * A NULL `theirs` leaves them. `what` is the struct's type. */
isolet_status options_read(void *ours, const void *theirs, const char *what);

#endif
