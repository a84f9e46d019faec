#include "session/session.h"

#include "base/error.h"
#include "run/run.h"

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
                                .engine = engine,
                                .tools = tools_retain(tools),
                                .limits = checked,
                                .ceiling = checked,
                                .history.journal = BUFFER(checked.journal)};
    *out = session;
    return ISOLET_OK;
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

void session_release(isolet_session *session)
{
    if (!session || atomic_fetch_sub(&session->references, 1) > 1)
        return;
    session_drop_guest(session);
    history_clear(&session->history);
    buffer_clear(&session->pause);
    tools_release(session->tools);
    free(session);
}

isolet_status session_check_free(const isolet_session *session)
{
    return session->is_busy ? fail(ISOLET_E_STATE, "the session is in the middle of a turn") : ISOLET_OK;
}

isolet_status session_checkpoint(isolet_session *session, int patience)
{
    bool possible = session->guest && session->guest->state == GUEST_IDLE;
    return possible ? history_checkpoint(&session->history, session->guest, &session->ceiling, patience)
                    : ISOLET_OK;
}
