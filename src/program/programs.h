/* An engine's share of running compiled programs. */
#ifndef ISOLET_PROGRAM_PROGRAMS_H
#define ISOLET_PROGRAM_PROGRAMS_H

#include <isolet.h>

struct programs;

/* Every engine pays for this, so the real set-up waits for the first program. */
isolet_status programs_new(size_t cache_bytes, struct programs **out);
void programs_free(struct programs *programs);

#endif
