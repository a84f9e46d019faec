#include "session/session.h"

#include "base/error.h"
#include "base/options.h"
#include "run/engine.h"

#include <stdlib.h>

isolet_status session_new(isolet_engine *engine, isolet_tools *tools, const isolet_limits *limits,
                          isolet_session **out)
{
    isolet_limits checked;
    TRY(limits_read(&checked, limits));
    isolet_session *session = malloc(sizeof *session);
    if (!session)
        return fail_nomem();
    *session = (isolet_session){.references = 1,
                                .engine = engine_retain(engine),
                                .tools = tools_retain(tools),
                                .limits = checked,
                                .ceiling = checked,
                                .pause = BUFFER(SIZE_MAX)};
    history_init(&session->history);
    *out = session;
    return ISOLET_OK;
}

isolet_status isolet_session_new(isolet_engine *engine, const isolet_session_options *options,
                                 isolet_session **out)
{
    isolet_session_options chosen = ISOLET_SESSION_OPTIONS_INIT;
    TRY(options_read(&chosen, options, "isolet_session_options"));
    return session_new(engine, chosen.tools, chosen.limits, out);
}

isolet_status session_adopt(isolet_session *session, struct replay *replay)
{
    if (replay->guest->state != (session->pause.size ? GUEST_BLOCKED : GUEST_IDLE))
        return replay_diverged(replay->turn, "did not stop where it had before");
    session->guest = replay->guest;
    replay->guest = NULL;
    session->history.cost = replay->meter.used;
    return ISOLET_OK;
}

isolet_status session_drop_guest(isolet_session *session)
{
    struct guest *guest = session->guest;
    session->guest = NULL;
    return guest_free(guest);
}

void isolet_session_free(isolet_session *session)
{
    if (!session || atomic_fetch_sub(&session->references, 1) > 1)
        return;
    session_drop_guest(session);
    history_clear(&session->history);
    buffer_clear(&session->pause);
    isolet_tools_free(session->tools);
    isolet_engine_free(session->engine);
    free(session);
}

bool isolet_session_is_paused(const isolet_session *session)
{
    return session->pause.size && !session->is_busy;
}

isolet_status session_check_free(const isolet_session *session)
{
    return session->is_busy ? fail(ISOLET_E_STATE, "the session is in the middle of a turn") : ISOLET_OK;
}

isolet_status session_checkpoint(isolet_session *session, int patience)
{
    bool possible = session->guest && session->guest->state == GUEST_IDLE;
    return possible ? history_checkpoint(&session->history, session->guest, patience) : ISOLET_OK;
}

/* The twin shares the checkpoint, and gets a guest of its own when it is first used. */
isolet_status isolet_session_fork(isolet_session *session, isolet_session **out)
{
    isolet_session *twin = NULL;
    TRY(session_check_free(session));
    TRY(session_checkpoint(session, 0));
    TRY(session_new(session->engine, session->tools, &session->limits, &twin));
    twin->ceiling = session->ceiling;
    buffer_put_bytes(&twin->pause, buffer_bytes(&session->pause));
    if (history_copy(&session->history, &twin->history) != ISOLET_OK || twin->pause.status) {
        isolet_session_free(twin);
        return fail_nomem();
    }
    *out = twin;
    return ISOLET_OK;
}
