/* The rules by which the program's calls become the host's: a call claims a read that was started early with
 * the same bytes, and whatever might change the world cancels the reads that nothing has claimed. */
#ifndef ISOLET_SESSION_CLAIMS_H
#define ISOLET_SESSION_CLAIMS_H

#include "session/calls.h"

/* Follows what the real guest has started and dropped since the last time. */
isolet_status claims_follow(struct calls *calls, struct futures *futures);

void claims_cancel_unclaimed(struct calls *calls);

/* The oldest unclaimed read of these bytes that `scout` has not reached yet; scouts count from 1. */
struct call *claims_find(const struct calls *calls, isolet_bytes request, uint64_t scout);

#endif
