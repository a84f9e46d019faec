/* The Python guest's imports: `spine`, and what WASI needs from outside the file system. */
#ifndef ISOLET_SESSION_SPINE_H
#define ISOLET_SESSION_SPINE_H

#include "wasi/wasi.h"

struct guest;

extern const struct wasi_host spine_wasi_host;

isolet_status spine_define(wasmtime_linker_t *linker);

/* Whether a blocked guest has what it waits for, leaving time aside. */
bool guest_can_wake(const struct guest *guest);

/* Ends the import that blocked, with whatever has been answered. */
void guest_wake(struct guest *guest);

#endif
