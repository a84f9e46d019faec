/* A session as bytes. docs/sessions.md describes the formats. */
#pragma once

#include "session/state/session.h"

/* `pause` is empty between turns. `earlier` is as for isolet_session_dump_after. */
isolet_status saved_write(const isolet_session *session, isolet_bytes pause, isolet_bytes earlier,
                          uint32_t flags, isolet_buffer *out);

/* The most that it writes, and the most that saved_read takes in one piece. */
uint64_t saved_size_max(const isolet_limits *ceiling);

/* Sets the length and checksum in the header of one piece. */
void saved_seal(char *bytes, size_t size);

/* A session without a guest, from bytes that may be forged. `limits` may be NULL. */
isolet_status saved_read(isolet_engine *engine, isolet_bytes saved, isolet_tools *tools,
                         const isolet_limits *limits, isolet_session **out);
