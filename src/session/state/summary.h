/* A digest of each of a session's files and plain globals, by which a replay under another image is checked.
 */
#pragma once

#include "session/guest/guest.h"

enum { SUMMARY_MAX = 8 << 20 };

/* Fills the empty `out` from a guest that is idle or blocked. If that is neither afterwards, free it. */
isolet_status summary_take(struct guest *guest, const isolet_limits *ceiling, struct buffer *out);

/* Whether it covers the globals. The guest of the first release cannot give them. */
bool summary_has_globals(isolet_bytes summary);

/* Appends a list in words of what differs, or nothing. Both may be forged. */
isolet_status summary_compare(isolet_bytes before, isolet_bytes now, struct buffer *names);
