/* Python state from turn to turn. A single run is the only turn of a session of its own. */
#pragma once

#include "session/state/replay.h"

/* The most bytes of a session's `env`, and of its `receipts`. */
enum { SURROUNDINGS_MAX = 16 << 20 };

struct isolet_session {
    atomic_size_t references;
    isolet_engine *engine; /* kept alive by the run or the caller that holds the session */
    isolet_tools *tools;   /* for turns that name none */
    isolet_limits limits;  /* likewise, and the next two */
    isolet_mounts *mounts;
    isolet_network *network;
    struct buffer env;      /* by env_encode; every turn's starts with it */
    struct buffer receipts; /* for what has been applied, until a turn that took them is kept */
    isolet_limits ceiling;  /* on a replay: the highest that this host has given */
    struct history history;
    struct guest *guest;   /* at the end of the history; NULL until a turn rebuilds it */
    struct buffer pause;   /* empty unless a turn is paused; see driver_save_pause */
    struct buffer summary; /* of the state at the end of the history; empty until it is needed */
    struct buffer warning; /* a string, on what went otherwise when it was loaded; or empty */
    bool allows_divergence;
    bool is_busy;     /* with a turn that is neither over nor paused */
    uint64_t version; /* counts its turns and resumptions */
    int64_t idle_since;
};

/* `limits` may be NULL. */
isolet_status session_new(isolet_engine *engine, isolet_tools *tools, const isolet_limits *limits,
                          isolet_session **out);

/* Gives it the mounts and the network of `options`, and their variables if there are any. */
isolet_status session_grant(isolet_session *session, const isolet_session_options *options);

/* The twin shares the history, and gets a guest of its own when it is first used. */
isolet_status session_fork(isolet_session *session, isolet_session **out);

void session_release(isolet_session *session);

/* ISOLET_E_STATE while a turn is unfinished. */
isolet_status session_check_free(const isolet_session *session);

/* Takes a checkpoint if that is possible, and worth it by history_checkpoint's measure. */
isolet_status session_checkpoint(isolet_session *session, int patience);

/* Fills `summary` if it is empty. That may need a guest, and so a replay. */
isolet_status session_summarize(isolet_session *session);

/* Forgets the turn in progress, paused or not. The guest is the caller's concern. */
void session_roll_back(isolet_session *session);

/* Lets go of a guest that has gone with its worker, so that it is rebuilt. Not for a turn that is live. */
void session_check_guest(isolet_session *session);

/* Only verifying can fail. */
isolet_status session_drop_guest(isolet_session *session);

/* ---- Getting a guest ---- */

isolet_status session_begin_replay(isolet_session *session, struct replay *replay);

/* Checks the guest of a replay that has arrived, and takes it. */
isolet_status session_adopt(isolet_session *session, struct replay *replay);

/* After a replay or a resumption has failed with `status`, in that turn: if that is the paused one and it may
 * diverge, adds to the warning that it is given up. The caller then rolls it back. */
bool session_gives_up_pause(isolet_session *session, isolet_status status, uint64_t turn);

/* Replays and adopts, within this call. */
isolet_status session_rebuild(isolet_session *session);

/* ---- A pause ---- */

/* The host's side of a turn that is not over. The guest's side is in the journal. */
struct pause {
    isolet_limits limits;
    int64_t cpu, wall; /* used so far */
    uint64_t digest;   /* spine_digest */
    struct reader calls;
};

/* Reads the session's, which may be forged. calls_load reads the rest. */
struct pause session_open_pause(const isolet_session *session);

enum { PAUSE_MESSAGES = 16, PAUSE_SLACK = 4 << 20 };

/* The most that a pause takes: those, and `journal` bytes more for the answers to early reads. */
uint64_t pause_size_max(const isolet_limits *ceiling);
