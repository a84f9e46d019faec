/* A digest of each of a session's files and plain globals, by which a replay under another image is checked.
 */
#pragma once

#include "session/guest/guest.h"

enum { SUMMARY_MAX = 8 << 20 };

/* A summary's first number: what it covers. */
enum coverage { COVERS_FILES, COVERS_ALL, COVERS_NOTHING };

/* Fills the empty `out` from a guest that is idle or blocked. One that has broken its own interpreter is left
 * in another state, and its summary lacks the globals. */
isolet_status summary_take(struct guest *guest, struct buffer *out);

enum coverage summary_coverage(isolet_bytes summary);

/* Appends a list in words of what differs, or nothing. Both may be forged. */
isolet_status summary_compare(isolet_bytes before, isolet_bytes now, struct buffer *names);
