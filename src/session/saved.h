/* A session as bytes. docs/sessions.md describes the format; what a release has written must open for ever.
 */
#ifndef ISOLET_SESSION_SAVED_H
#define ISOLET_SESSION_SAVED_H

#include "session/session.h"

/* `pause` is empty between turns. */
isolet_status saved_write(const isolet_session *session, isolet_bytes pause, uint32_t flags,
                          isolet_buffer *out);

/* Sets the length and checksum in the header. */
void saved_seal(char *bytes, size_t size);

/* A session without a guest, from bytes that may be forged. `limits` may be NULL. */
isolet_status saved_read(isolet_engine *engine, isolet_bytes saved, isolet_tools *tools,
                         const isolet_limits *limits, isolet_session **out);

#endif
