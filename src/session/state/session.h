/* Python state from turn to turn. A single run is the only turn of a session of its own. */
#pragma once

#include "session/state/history.h"

/* ---- A session ---- */

struct isolet_session {
    atomic_size_t references;
    isolet_engine *engine; /* kept alive by the run or the caller that holds the session */
    isolet_tools *tools;   /* for turns that name none */
    isolet_limits limits;  /* likewise */
    isolet_limits ceiling; /* on a replay: the highest that this host has given */
    struct history history;
    struct guest *guest; /* at the end of the history; NULL until a turn rebuilds it */
    struct buffer pause; /* empty unless a turn is paused; see driver_save_pause */
    bool is_busy;        /* with a turn that is neither over nor paused */
    uint64_t version;    /* counts its turns and resumptions */
    int64_t idle_since;
};

/* `limits` may be NULL. */
isolet_status session_new(isolet_engine *engine, isolet_tools *tools, const isolet_limits *limits,
                          isolet_session **out);

void session_release(isolet_session *session);

/* ISOLET_E_STATE while a turn is unfinished. */
isolet_status session_check_free(const isolet_session *session);

/* Takes a checkpoint if that is possible, and worth it by history_checkpoint's measure. */
isolet_status session_checkpoint(isolet_session *session, int patience);

/* Takes the guest of a replay that has arrived. */
isolet_status session_adopt(isolet_session *session, struct replay *replay);

/* Only verifying can fail. */
isolet_status session_drop_guest(isolet_session *session);

/* ---- A session as bytes ---- */

/* `pause` is empty between turns. */
isolet_status saved_write(const isolet_session *session, isolet_bytes pause, uint32_t flags,
                          isolet_buffer *out);

/* Sets the length and checksum in the header. */
void saved_seal(char *bytes, size_t size);

/* A session without a guest, from bytes that may be forged. `limits` may be NULL. */
isolet_status saved_read(isolet_engine *engine, isolet_bytes saved, isolet_tools *tools,
                         const isolet_limits *limits, isolet_session **out);
