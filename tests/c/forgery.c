#include "forgery.h"

#include "session/state/saved.h"

enum { HEADER = 32 };

static void replace_range(struct buffer *bytes, size_t at, uint64_t removed, isolet_bytes added)
{
    struct buffer result = BUFFER(SIZE_MAX);
    struct reader old = {buffer_bytes(bytes), false};
    buffer_put_bytes(&result, reader_take(&old, at));
    reader_take(&old, removed);
    buffer_put_bytes(&result, added);
    buffer_put_bytes(&result, old.rest);
    buffer_clear(bytes);
    *bytes = result;
}

void forge_bytes(struct buffer *bytes, const struct command *command)
{
    size_t at = command->numbers[0] % (bytes->size + 1);
    if (command_is(command, "put") || command_is(command, "insert")) {
        replace_range(bytes, at, command_is(command, "put") ? command->text.size : 0, command->text);
    } else if (command_is(command, "cut")) {
        replace_range(bytes, at, command->numbers[1], LITERAL(""));
    } else if (command_is(command, "flip") && at < bytes->size) {
        ((uint8_t *)bytes->data)[at] ^= (uint8_t)command->numbers[1];
    } else if (command_is(command, "number")) {
        struct reader old = {{buffer_bytes(bytes).data + at, bytes->size - at}, false};
        struct buffer number = BUFFER(SIZE_MAX);
        reader_number(&old);
        buffer_put_number(&number, command->numbers[1]);
        replace_range(bytes, at, bytes->size - at - old.rest.size, buffer_bytes(&number));
        buffer_clear(&number);
    }
}

static void forge_part(struct buffer *part, const char *name, isolet_bytes edits)
{
    static const char *const parts[] = {"journal", "pause", "pages", "files", "summary", "body"};
    struct script script = {.text = edits};
    bool chosen = false;
    for (struct command command; script_next(&script, &command);) {
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (command_is(&command, parts[i]))
                chosen = command_is(&command, name);
        if (chosen)
            forge_bytes(part, &command);
    }
}

/* The edits see all of the turns as one journal. Those that were whole become one turn. */
static void forge_journal(struct history *history, bool is_paused, isolet_bytes edits)
{
    struct buffer list = {0};
    struct buffer all = BUFFER(SIZE_MAX);
    uint64_t first = history->is_partial ? history->checkpoint->turns : 0;
    assert_works(history_list(history, first, &list));
    for (size_t i = 0; i < list.size / sizeof(struct buffer *); i++)
        buffer_put_bytes(&all, buffer_bytes(((const struct buffer **)list.data)[i]));
    size_t whole = all.size;
    buffer_put_bytes(&all, buffer_bytes(&history->journal));
    forge_part(&all, "journal", edits);
    whole = is_paused ? size_min(whole, all.size) : all.size;
    struct history forged = {
        .journal = buffer_copy((isolet_bytes){buffer_bytes(&all).data + whole, all.size - whole}),
        .turns = first,
        .checkpoint = checkpoint_retain(history->checkpoint),
        .is_partial = history->is_partial};
    if (whole)
        assert_works(history_add_turn(&forged, (isolet_bytes){all.data, whole}));
    history_clear(history);
    *history = forged;
    buffer_clear(&list);
    buffer_clear(&all);
}

static void forge_history(struct history *history, bool is_paused, isolet_bytes edits)
{
    forge_journal(history, is_paused, edits);
    if (history->checkpoint) {
        forge_part(&history->checkpoint->pages, "pages", edits);
        forge_part(&history->checkpoint->files, "files", edits);
    }
}

isolet_buffer forge_saved(isolet_engine *engine, isolet_bytes saved, isolet_bytes edits)
{
    isolet_session *session = NULL;
    isolet_buffer forged = {0};
    assert_works(saved_read(engine, saved, NULL, NULL, &session));
    forge_part(&session->pause, "pause", edits);
    forge_part(&session->summary, "summary", edits);
    /* Otherwise nothing would look at the summary. */
    if (memmem(edits.data, edits.size, "summary", strlen("summary")) && !session->history.is_partial)
        memset(session->history.image, '0', sizeof session->history.image - 1);
    forge_history(&session->history, session->pause.size, edits);
    uint32_t flags = session->history.is_partial ? ISOLET_DUMP_NOT_PORTABLE : 0;
    assert_works(saved_write(session, buffer_bytes(&session->pause), LITERAL(""), flags, &forged));
    session_release(session);

    struct buffer body = BUFFER(SIZE_MAX);
    buffer_put(&body, forged.data + HEADER, forged.size - HEADER);
    forge_part(&body, "body", edits);
    replace_range(&body, 0, 0, (isolet_bytes){forged.data, HEADER});
    saved_seal(body.data, body.size);
    isolet_buffer_free(&forged);
    assert_works(buffer_finish(&body, "the forgery", &forged));
    return forged;
}

/* The first resumption pauses again, and so tells which calls the second one can answer. */
static isolet_status resume(isolet_session *session)
{
    isolet_run *runs[2] = {NULL};
    isolet_status status = isolet_session_resume(session, NULL, &runs[0]) ?: drive(runs[0]);
    if (status == ISOLET_OK && isolet_session_is_paused(session))
        status = isolet_session_resume(session, NULL, &runs[1]) ?: answer_pending(runs[0], runs[1]) ?: drive(runs[1]);
    isolet_run_free(runs[0]);
    isolet_run_free(runs[1]);
    return status;
}

static isolet_status go_on(isolet_session *session, isolet_run_options next)
{
    isolet_run *run = NULL;
    isolet_buffer again = {0};
    if (isolet_session_is_paused(session))
        TRY(resume(session));
    if (!isolet_session_is_paused(session)) {
        isolet_status status = isolet_session_start(session, &next, &run) ?: drive(run);
        isolet_run_free(run);
        TRY(status);
    }
    TRY(isolet_session_dump(session, ISOLET_DUMP_NOT_PORTABLE, &again));
    isolet_buffer_free(&again);
    return ISOLET_OK;
}

isolet_status use_saved(isolet_engine *engine, isolet_bytes saved, isolet_run_options next)
{
    isolet_limits limits = small_limits(engine);
    isolet_session_options options = {.size = sizeof options, .tools = test_tools(), .limits = &limits};
    isolet_session *session = NULL;
    isolet_status status = isolet_session_load(engine, saved, &options, &session) ?: go_on(session, next);
    isolet_session_free(session);
    if (status && status != ISOLET_E_SAVED && status != ISOLET_E_DIVERGED && status != ISOLET_E_LIMIT)
        fail_msg("forged state gave %d: %s", status, isolet_last_error());
    return status;
}
