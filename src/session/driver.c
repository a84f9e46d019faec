/* Drives a session's guest through one turn. Each isolet_run_next does the work of the run's stage until
 * there is an event: first rebuilding the guest if the session has none, then waiting for streamed source,
 * then running the guest. Whenever the guest blocks, the driver gives it the answers that have come and wakes
 * it, or else lends the time to a scout, waits, or pauses. In the end the turn is kept or rolled back. */
#include "session/driver.h"

#include "base/base.h"
#include "fs/mounts.h"
#include "net/network.h"

/* Parking and unparking take under a millisecond together, which is nothing beside a wait this long. */
#define PARK_AFTER (250 * MILLISECOND)

/* With fewer isolates than this in use, parking the idle ones would save too little. */
enum { CROWD = 128 };

/* An event that only this file sees: there is nothing to report yet, so work on. */
#define GO_ON ((isolet_event_type)(ISOLET_EVENT_DONE + 1))

static struct buffer *journal_of(struct driver *driver)
{
    return driver->is_recorded ? &driver->session->history.journal : NULL;
}

/* These buffers are written where no error can be returned, so we look at them here. A journal that got no
 * memory must not be taken for one that has reached its limit. */
static isolet_status check_memory(const struct driver *driver)
{
    if (driver->session->history.journal.status == ISOLET_E_NOMEM || driver->calls.recent.status)
        return fail_nomem();
    return run_check_memory(&driver->run);
}

/* Gives the blocked guest every answer that has come, and records each. */
static void give_answers(struct driver *driver)
{
    for (const struct call *call;
         (call = calls_give_next(&driver->calls, &driver->session->guest->spine.table));)
        journal_put(journal_of(driver), &(struct record){.type = RECORD_ANSWER,
                                                         .answer = {.handle = call->handle,
                                                                    .checksum = call->checksum,
                                                                    .reply = buffer_bytes(&call->reply)}});
}

/* ---- HTTP requests: the calls that the run answers itself ---- */

/* The caller may have answered it: a pause shows the ids of all calls. */
static isolet_status answer_request(struct driver *driver, uint64_t id, isolet_call_state state,
                                    isolet_bytes content)
{
    isolet_status status = calls_answer(&driver->calls, id, state, content, NULL);
    return status == ISOLET_E_ARGUMENT ? ISOLET_OK : status;
}

static isolet_status start_request(struct driver *driver, const struct call *call)
{
    uint64_t id = call->public.id;
    if (!driver->network)
        return answer_request(driver, id, ISOLET_CALL_FAILED,
                              LITERAL("refused: the host has not granted this run the network"));
    if (id <= driver->last_saved_id && !call_only_gets(call))
        return answer_request(
            driver, id, ISOLET_CALL_FAILED,
            LITERAL("failed: the run was saved during this request, so its outcome is unknown"));
    if (!driver->requests)
        TRY(requests_new(driver->network, driver->run.limits.message, &driver->requests));
    return requests_start(driver->requests, &call->public);
}

/* Takes the event from the caller if it is about a request. */
static isolet_status intercept(struct driver *driver, isolet_event *event)
{
    const struct call *call = (const struct call *)event->call;
    isolet_event_type type = event->type;
    if (!(call->flags & CALL_IS_REQUEST))
        return ISOLET_OK;
    *event = (isolet_event){.type = GO_ON};
    if (type == ISOLET_EVENT_CALL)
        return start_request(driver, call);
    if (driver->requests)
        requests_cancel(driver->requests, call->public.id);
    return ISOLET_OK;
}

/* A reply takes the host's memory until the guest has it, so all of them together get the guest's limit. */
static isolet_status advance_requests(struct driver *driver)
{
    uint64_t held = calls_count(&driver->calls).unclaimed_bytes;
    if (driver->stage == STAGE_LIVE)
        held += call_table_reply_bytes(&driver->session->guest->spine.table);
    uint64_t limit = driver->run.limits.memory;
    TRY(requests_advance(driver->requests, limit - size_min(held, limit)));
    uint64_t id = 0;
    isolet_call_state state = ISOLET_CALL_OPEN;
    for (isolet_bytes content; requests_next_ended(driver->requests, &id, &state, &content);) {
        TRY(answer_request(driver, id, state, content));
        requests_cancel(driver->requests, id);
    }
    return ISOLET_OK;
}

static int64_t next_advance(const struct driver *driver)
{
    return driver->requests ? requests_due(driver->requests) : INT64_MAX;
}

/* ---- Ending a turn ---- */

static isolet_status roll_back(struct driver *driver)
{
    isolet_session *session = driver->session;
    bool is_touched = driver->stage == STAGE_LIVE || driver->is_resumed;
    session_roll_back(session);
    driver->run.result.rolled_back = !driver->is_single;
    return is_touched || driver->is_single ? session_drop_guest(session) : ISOLET_OK;
}

/* Lets go of the session. */
static isolet_status leave(struct driver *driver)
{
    driver->stage = STAGE_OVER;
    driver->session->is_busy = false;
    requests_free(driver->requests);
    driver->requests = NULL;
    if (driver->session->guest)
        spine_send_output(&driver->session->guest->spine, NULL);
    isolet_status status = replay_end(&driver->rebuild);
    return scout_dismiss(&driver->scout) ?: status;
}

/* The caller gave up, or the host failed. A paused turn that had not gone on yet stays paused. */
static void abandon(struct driver *driver)
{
    if (driver->stage == STAGE_LIVE)
        roll_back(driver);
    if (driver->stage != STAGE_OVER)
        leave(driver);
}

static isolet_status keep(struct driver *driver)
{
    isolet_session *session = driver->session;
    TRY(ending_record(session->guest, &session->history.journal));
    TRY(check_memory(driver));
    guest_end_turn(session->guest);
    TRY(history_keep_turn(&session->history, session->guest, &session->ceiling, driver->run.cpu.used));
    if (session->receipts.size)
        buffer_remove(&session->receipts, session->receipts.data,
                      size_min(session->guest->receipts_size, session->receipts.size));
    return ISOLET_OK;
}

/* Keeping a turn may take the guest's memory, which can go with its worker even now. */
static isolet_status keep_unless_lost(struct driver *driver)
{
    isolet_run *run = &driver->run;
    isolet_status status = keep(driver);
    if (status != ISOLET_E_SYSTEM || !guest_is_lost(driver->session->guest, false))
        return status;
    run_set_error(run, ISOLET_OUTCOME_CRASH, LITERAL("Crash"), bytes_from(error_last()), LITERAL(""));
    buffer_clear(&run->value);
    run->result.file_count = run->result.deleted_count = 0;
    run->result.changes = LITERAL("");
    return roll_back(driver);
}

/* Parks a session that is likely to stay idle. No timer watches an idle session, so we take the time between
 * its last two turns as a guess at the next gap. */
static void rest(struct driver *driver)
{
    isolet_session *session = driver->session;
    if (!session->guest)
        return;
    if (session->engine->pool->in_use > CROWD && driver->run.began - session->idle_since >= PARK_AFTER)
        guest_park(session->guest);
    session->idle_since = time_now();
}

/* The result has its outcome. */
static isolet_status conclude(struct driver *driver)
{
    isolet_run *run = &driver->run;
    isolet_session *session = driver->session;
    isolet_outcome outcome = run->result.outcome;
    bool is_kept =
        !driver->is_single && (outcome == ISOLET_OUTCOME_OK || outcome == ISOLET_OUTCOME_EXCEPTION);
    bool pauses = outcome == ISOLET_OUTCOME_PAUSED;
    calls_finish(&driver->calls, pauses);
    if (driver->stage == STAGE_LIVE) {
        run->stats.memory = session->guest->instance->slot.size;
        run->stats.calls = session->guest->spine.table.accepted;
        if (is_kept || pauses || driver->is_single)
            TRY(run_collect_files(run, session->guest->instance->isolate.wasi,
                                  files_ceiling(&session->ceiling)));
    }
    if (pauses) {
        session->pause = driver_save_pause(driver);
        TRY(buffer_check(&session->pause, "the paused turn"));
        if (driver->is_single)
            TRY(session_summarize(session) ?: session_drop_guest(session));
    } else {
        TRY(is_kept ? keep_unless_lost(driver) : roll_back(driver));
    }
    rest(driver);
    run->stats.restore = pool_restore(session->engine->pool);
    return leave(driver);
}

/* ---- A pause as bytes ---- */

struct buffer driver_save_pause(struct driver *driver)
{
    struct buffer out = BUFFER(pause_size_max(&driver->session->ceiling));
    give_answers(driver);
    /* Early reads can be made again. The program's own calls need less than the other half of the messages.
     */
    calls_shed_answers(&driver->calls, buffer_bound(driver->run.limits.journal, 1,
                                                    PAUSE_MESSAGES / 2 * driver->run.limits.message));
    limits_save(&driver->run.limits, &out);
    buffer_put_number(&out, (uint64_t)driver->run.cpu.used);
    buffer_put_number(&out, (uint64_t)(driver->wall_spent + time_now() - driver->live_since));
    buffer_put_number(&out, spine_digest(&driver->session->guest->spine));
    calls_save(&driver->calls, &out);
    return out;
}

/* ---- Beginning a turn ---- */

static void go_live(struct driver *driver)
{
    buffer_clear(&driver->session->summary);
    guest_go_live(driver->session->guest, &driver->run, journal_of(driver), driver->time_source,
                  driver->is_single);
    driver->live_since = time_now();
    run_start_wall(&driver->run, driver->wall_spent);
}

static struct record plan_turn(const struct driver *driver)
{
    const struct guest *guest = driver->session->guest;
    isolet_bytes tools = buffer_bytes(&driver->calls.tools->saved);
    bool declares = guest->spine.tools != driver->calls.tools &&
                    (!guest->spine.tools || !bytes_equal(buffer_bytes(&guest->spine.tools->saved), tools));
    uint64_t flags = TURN_SKIPS_ADDRESSES | (declares ? TURN_DECLARES : 0) |
                     (guest->pool->is_first_release ? 0 : TURN_KEEPS_VARIABLES);
    struct record record = {.type = RECORD_TURN,
                            .turn = {.flags = flags,
                                     .seed = {(const char *)&driver->seed, sizeof driver->seed},
                                     .tools = declares ? tools : LITERAL(""),
                                     .body = buffer_bytes(&driver->body)}};
    clock_plan_turn(&guest->spine.clock, driver->time_source, &record);
    return record;
}

static isolet_status begin_turn(struct driver *driver)
{
    isolet_session *session = driver->session;
    TRY(scout_dismiss(&driver->scout));
    struct record record = plan_turn(driver);
    driver->stage = STAGE_LIVE;
    journal_put(journal_of(driver), &record);
    sights_go_live(&session->guest->spine.sights, driver->mounts, journal_of(driver));
    TRY(guest_begin(session->guest, &record, record.turn.flags & TURN_DECLARES ? driver->calls.tools : NULL,
                    &session->ceiling, GUEST_PROGRAM, NULL));
    buffer_clear(&driver->body);
    go_live(driver);
    return ISOLET_OK;
}

/* The guest has the limits that the turn began with, or was last resumed with. */
static isolet_status change_limits(struct driver *driver)
{
    struct guest *guest = driver->session->guest;
    const isolet_limits *old = &guest->spine.limits;
    const isolet_limits *new = &driver->run.limits;
    if (old->cpu == new->cpu && old->memory == new->memory && old->output == new->output &&
        old->message == new->message && old->files == new->files && old->calls == new->calls)
        return ISOLET_OK;
    struct buffer saved = TRUSTED_BUFFER;
    limits_save(&driver->run.limits, &saved);
    isolet_status status = buffer_check(&saved, "the limits");
    journal_put(journal_of(driver),
                &(struct record){.type = RECORD_LIMITS, .limits.saved = buffer_bytes(&saved)});
    guest_set_limits(guest, &driver->run.limits, &driver->session->ceiling);
    buffer_clear(&saved);
    return status;
}

static isolet_status continue_turn(struct driver *driver)
{
    isolet_session *session = driver->session;
    struct guest *guest = session->guest;
    if (guest->state != GUEST_BLOCKED || !calls_resume(&driver->calls, &guest->spine.table))
        return replay_diverged(session->history.turns + 1, "made other calls before it paused");
    buffer_clear(&session->pause);
    driver->last_saved_id = driver->calls.last_id;
    output_spend(&driver->run.output, guest->spine.digests.written);
    driver->stage = STAGE_LIVE;
    sights_go_live(&guest->spine.sights, driver->mounts, journal_of(driver));
    go_live(driver);
    return change_limits(driver);
}

static isolet_status report_warning(struct driver *driver)
{
    buffer_clear(&driver->warning);
    driver->warning = buffer_copy(bytes_from(driver->session->warning.data));
    driver->run.result.warning = buffer_bytes(&driver->warning);
    return buffer_check(&driver->warning, "the warning");
}

static isolet_status prepare(struct driver *driver, isolet_event *event)
{
    isolet_session *session = driver->session;
    session_check_guest(session);
    if (!session->guest) {
        bool arrived = false;
        if (!driver->rebuild.guest)
            TRY(session_begin_replay(session, &driver->rebuild));
        TRY(replay_step(&driver->rebuild, &driver->run, &arrived));
        if (!arrived) {
            event->type = ISOLET_EVENT_SLICE;
            return ISOLET_OK;
        }
        bool is_foreign = history_is_foreign(&session->history);
        TRY(session_adopt(session, &driver->rebuild));
        if (is_foreign)
            TRY(report_warning(driver));
    }
    session->history.journal.ceiling = driver->run.limits.journal;
    if (driver->is_resumed)
        return continue_turn(driver);
    TRY(session_checkpoint(session, driver->calls.reads_early ? PATIENCE_WITH_SCOUTS : PATIENCE));
    if (!session->guest) /* it was lost meanwhile */
        return ISOLET_OK;
    if (!driver->is_streaming)
        return begin_turn(driver);
    driver->stage = STAGE_STREAMING;
    return ISOLET_OK;
}

/* The turns before a paused one can be had even if that cannot. */
static isolet_status prepare_or_give_up(struct driver *driver, isolet_event *event)
{
    isolet_session *session = driver->session;
    isolet_status status = prepare(driver, event);
    uint64_t turn = session->guest ? session->history.turns + 1 : driver->rebuild.turn;
    if (driver->is_single || !driver->is_resumed || !session_gives_up_pause(session, status, turn))
        return status;
    TRY(report_warning(driver));
    run_set_stopped(&driver->run, ISOLET_OUTCOME_CANCELLED);
    return conclude(driver);
}

/* ---- Waiting ---- */

/* Gives the time to a scout, if it has a use for it. `*again` is scout_step's. */
static isolet_status scout_ahead(struct driver *driver, const struct record *turn, int64_t *again)
{
    isolet_session *session = driver->session;
    isolet_bytes body = buffer_bytes(&driver->body);
    struct scouting scouting = {
        &driver->calls, &session->history, &session->ceiling, session->guest, driver->mounts, turn, {0}};
    if (turn)
        scouting.source = (isolet_bytes){body.data + body.size - driver->source_size, driver->source_size};
    *again = INT64_MAX;
    return driver->calls.reads_early ? scout_step(&driver->scout, &scouting, again) : ISOLET_OK;
}

static void wait_until(struct driver *driver, int64_t time, isolet_event *event)
{
    time = time < next_advance(driver) ? time : next_advance(driver);
    if (!calls_have_event(&driver->calls))
        *event = time ? run_wait_event(&driver->run, time) : (isolet_event){.type = ISOLET_EVENT_SLICE};
}

/* The guest has been idle meanwhile, so a worker that has ended costs the turn nothing. */
static isolet_status end_stream(struct driver *driver)
{
    session_check_guest(driver->session);
    if (driver->session->guest)
        return begin_turn(driver);
    driver->stage = STAGE_PREPARING;
    return replay_end(&driver->rebuild);
}

static isolet_status stream(struct driver *driver, isolet_event *event)
{
    if (!driver->is_streaming)
        return end_stream(driver);
    struct record turn = plan_turn(driver);
    int64_t again = 0;
    TRY(scout_ahead(driver, &turn, &again));
    wait_until(driver, again, event);
    return ISOLET_OK;
}

static isolet_status refuse_to_pause(struct driver *driver)
{
    for (size_t i = driver->calls.active.size / sizeof(struct call *); i--;) {
        const struct call *call = ((struct call **)driver->calls.active.data)[i];
        if (call->handle)
            TRY(calls_answer(
                &driver->calls, call->public.id, ISOLET_CALL_FAILED,
                LITERAL("the run has outgrown its journal limit, so it cannot pause for this tool"), NULL));
    }
    return ISOLET_OK;
}

static void wait_or_park(struct driver *driver, int64_t time, isolet_event *event)
{
    if (time_now() >= driver->park_at) {
        guest_park(driver->session->guest);
        driver->park_at = INT64_MAX;
    }
    wait_until(driver, time < driver->park_at ? time : driver->park_at, event);
}

static isolet_status idle(struct driver *driver, isolet_event *event)
{
    struct call_counts counts = calls_count(&driver->calls);
    bool sleeps =
        driver->session->guest->spine.block.kind == BLOCK_SLEEP || counts.running + counts.pausing == 0;
    int64_t again = INT64_MAX;
    if (sleeps)
        calls_cancel_unclaimed(&driver->calls);
    else
        TRY(scout_ahead(driver, NULL, &again));
    if (sleeps || counts.running || again == 0 || calls_have_event(&driver->calls)) {
        wait_or_park(driver, again < driver->due ? again : driver->due, event);
        return ISOLET_OK;
    }
    TRY(check_memory(driver));
    if (driver->session->history.journal.status)
        return refuse_to_pause(driver);
    driver->run.result.outcome = ISOLET_OUTCOME_PAUSED;
    return conclude(driver);
}

static isolet_status serve_block(struct driver *driver, isolet_event *event)
{
    struct guest *guest = driver->session->guest;
    int64_t deadline = guest->spine.block.deadline;
    int64_t now = time_now();
    if (!driver->is_waiting) {
        driver->due = deadline < 0 ? INT64_MAX : clock_due(&guest->spine.clock, deadline);
        driver->park_at = now + PARK_AFTER;
    }
    driver->is_waiting = true;
    give_answers(driver);
    bool is_due = deadline >= 0 && now >= driver->due;
    if (!is_due && !spine_can_wake(&guest->spine))
        return idle(driver, event);
    driver->is_waiting = false;
    TRY(scout_give_way(&driver->scout));
    clock_wake(&guest->spine.clock, is_due ? deadline : 0);
    if (deadline >= 0 && guest->spine.clock.now.monotonic >= deadline)
        calls_cancel_unclaimed(&driver->calls);
    guest_wake(guest);
    return ISOLET_OK;
}

/* ---- The loop ---- */

static isolet_status live(struct driver *driver, isolet_event *event)
{
    struct guest *guest = driver->session->guest;
    if (guest->state == GUEST_BLOCKED)
        return serve_block(driver, event);
    driver->run.urgent = false;
    TRY(guest_run(guest, &driver->run, &driver->run.cpu));
    if (guest->state == GUEST_FINISHED || guest->state == GUEST_FAILED) {
        TRY(ending_report(guest, &driver->run));
        return conclude(driver);
    }
    TRY(calls_attend(&driver->calls, &guest->spine.table));
    if (guest->state == GUEST_RUNNING && !run_overdue(&driver->run))
        wait_until(driver, 0, event);
    return ISOLET_OK;
}

static isolet_status work(struct driver *driver, isolet_event *event)
{
    isolet_outcome overdue = ISOLET_OUTCOME_OK;
    if (driver->stage != STAGE_OVER) {
        TRY(check_memory(driver));
        overdue = run_overdue(&driver->run);
    }
    if (overdue) {
        run_set_stopped(&driver->run, overdue);
        return conclude(driver);
    }
    if (calls_next_event(&driver->calls, event))
        return intercept(driver, event);
    if (next_advance(driver) < INT64_MAX)
        TRY(advance_requests(driver));
    switch (driver->stage) {
    case STAGE_PREPARING:
        return prepare_or_give_up(driver, event);
    case STAGE_STREAMING:
        return stream(driver, event);
    case STAGE_LIVE:
        return live(driver, event);
    default:
        event->type = ISOLET_EVENT_DONE;
        return ISOLET_OK;
    }
}

static isolet_status step(isolet_run *run, isolet_event *event)
{
    struct driver *driver = (struct driver *)run;
    isolet_status status = ISOLET_OK;
    for (*event = (isolet_event){.type = GO_ON}; status == ISOLET_OK && event->type == GO_ON;)
        status = work(driver, event);
    if (status != ISOLET_OK)
        abandon(driver);
    return status;
}

static void destroy(isolet_run *run)
{
    struct driver *driver = (struct driver *)run;
    abandon(driver);
    calls_clear(&driver->calls);
    buffer_clear(&driver->body);
    buffer_clear(&driver->warning);
    mounts_release(driver->mounts);
    network_release(driver->network);
    session_release(driver->session);
}

const struct run_kind driver_kind = {step, destroy};
