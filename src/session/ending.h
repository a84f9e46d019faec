/* How a turn ended, from the guest's hostile reply or its failure. */
#ifndef ISOLET_SESSION_ENDING_H
#define ISOLET_SESSION_ENDING_H

#include "session/guest.h"

/* Fills the result of `run` from a guest that has finished or failed. */
isolet_status ending_report(const struct guest *guest, isolet_run *run);

/* What the END record holds for a finished guest. It leaves out an exception's message and traceback,
 * whose words belong to one version of Python. */
isolet_status ending_digest(const struct guest *guest, uint64_t *out);

/* Whether a guest that has replayed a turn ended it as the END record says. */
isolet_status ending_compare(const struct guest *guest, uint64_t recorded, bool *is_same);

/* Appends why a guest failed. */
void ending_describe_failure(const struct guest *guest, struct buffer *out);

#endif
