/* Saved state that was forged and has a good checksum. It may do what a program could, and no more. */
#include "forgery.h"
#include "puppet.h"
#include "session/guest/journal.h"
#include "session/state/saved.h"

#include <stdio.h>

static isolet_engine *python, *puppet;

/* A checkpoint with files, a whole turn after it, and then a paused turn. */
static isolet_buffer save_python(void)
{
    isolet_session *session = session_in(python);
    isolet_session *twin = NULL;
    isolet_buffer saved = {0};
    assert_value(finished(turn_started(session, options_for("f = open('a', 'w'); x = [f.write('b')] * 99"))),
                 "null");
    assert_works(isolet_session_fork(session, &twin));
    assert_value(finished(turn_started(twin, options_for("import time; time.time(); echo(1)"))), "[1]");
    isolet_run *run = finished(turn_started(twin, options_for("print(echo(2)); a = ask(3); b = read(4)")));
    assert_works(isolet_run_dump(run, 0, &saved));
    assert_outcome(run, ISOLET_OUTCOME_PAUSED, "");
    isolet_session_free(session);
    isolet_session_free(twin);
    return saved;
}

static isolet_status use_forged(isolet_engine *engine, isolet_buffer saved, const char *edits)
{
    isolet_buffer forged = forge_saved(engine, bytes_of(saved), isolet_text(edits));
    isolet_status status =
        use_saved(engine, bytes_of(forged),
                  engine == python ? options_for("f.write(str(x))") : puppet_options(LITERAL("")));
    isolet_buffer_free(&forged);
    return status;
}

static void random_forgeries_leave_the_next_run_whole(void **state)
{
    static const char *const parts[] = {"journal", "pause", "pages", "files", "summary", "body"};
    isolet_buffer saved = save_python();
    uint64_t random = 6;
    size_t refused = 0, taken = 0;
    (void)state;
    for (size_t i = 0; i < 60; i++) {
        struct buffer edits = BUFFER(SIZE_MAX);
        const char *part = parts[i % COUNT_OF(parts)];
        buffer_printf(&edits, "%s\n", part);
        for (uint32_t left = 1 + random_below(&random, strcmp(part, "pages") ? 2 : 60); left; left--)
            buffer_printf(&edits, "flip %u %u\n", random_below(&random, 1 << 30),
                          1 << random_below(&random, 8));
        ++*(use_forged(python, saved, edits.data) ? &refused : &taken);
        buffer_clear(&edits);
    }
    assert_true(refused >= 5 && taken >= 5);
    assert_value(finished(started(python, options_for("'x' in globals(), echo(5)"))),
                 "{\"$py:tuple\":[false,[5]]}");
    isolet_buffer_free(&saved);
}

static isolet_buffer save_puppet(uint32_t flags, const char *script)
{
    isolet_session *session = session_in(puppet);
    isolet_buffer saved = {0};
    isolet_run_free(finished(turn_started(session, puppet_options(isolet_text(script)))));
    assert_works(isolet_session_dump(session, flags, &saved));
    isolet_session_free(session);
    return saved;
}

static void pages_stay_inside_the_memory_and_its_limit(void **state)
{
    static const char *const cases[][2] = {
        {"pages\nnumber 0 0x10000", "impossible size"},
        {"pages\nnumber 0 0x1000001", "impossible size"},
        {"pages\nnumber 0 0x2000000", "past the memory limit"},
        {"pages\nnumber 0 0x100000000", "past the memory limit"},
        {"pages\nnumber 0 0xffffffffffff0000", "past the memory limit"},
        {"pages\nnumber 4 0x1000", "outside the memory"},
        {"pages\nnumber 4 0x10000000000000", "outside the memory"},
        {"pages\ncut 100 1", "outside the memory"},
        {"pages\ncut 0 -1", "malformed"},
        {"files\ncut 3 -1", "files are damaged"},
    };
    isolet_buffer saved = save_puppet(ISOLET_DUMP_NOT_PORTABLE, "store 0x1000 1");
    (void)state;
    assert_works(use_forged(puppet, saved, "pages\nnumber 0 0x1010000\nnumber 4 0x100f"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_status(use_forged(puppet, saved, cases[i][0]), ISOLET_E_SAVED, cases[i][1]);
        assert_puppet_works(puppet);
    }
    isolet_buffer_free(&saved);
}

/* Uses a session whose journal is one turn, and clears `body`. */
static isolet_status use_turn(struct buffer *body)
{
    static const char seed[32];
    isolet_session *session = session_in(puppet);
    struct record record = {.type = RECORD_TURN,
                            .turn = {.seed = {seed, sizeof seed}, .body = buffer_bytes(body)}};
    isolet_buffer saved = {0};
    journal_put(&session->history.journal, &record);
    journal_put(&session->history.journal, &(struct record){.type = RECORD_END});
    assert_works(history_add_turn(&session->history, buffer_bytes(&session->history.journal)));
    history_roll_back(&session->history);
    assert_works(isolet_session_dump(session, 0, &saved));
    isolet_session_free(session);
    isolet_status status = use_saved(puppet, bytes_of(saved), puppet_options(LITERAL("")));
    isolet_buffer_free(&saved);
    buffer_clear(body);
    return status;
}

static void a_journal_cannot_raise_a_limit(void **state)
{
    isolet_limits limits = ISOLET_LIMITS_INIT;
    struct buffer body = BUFFER(SIZE_MAX);
    (void)state;
    limits.cpu = limits.replay = 1e9;
    isolet_run_options options = puppet_options(LITERAL("spin"));
    assert_works(turn_encode(&body, &options, &(struct surroundings){0}, &limits, 1));
    assert_status(use_turn(&body), ISOLET_E_LIMIT, "replay limit of 1 s");
    options = puppet_options(LITERAL("grow 1000\nstore 0x2000000 1"));
    assert_works(turn_encode(&body, &options, &(struct surroundings){0}, &limits, 1));
    assert_status(use_turn(&body), ISOLET_E_DIVERGED, "passed the memory limit");
}

static void a_journal_cannot_name_a_file_outside_the_workspace(void **state)
{
    isolet_limits limits = ISOLET_LIMITS_INIT;
    struct buffer body = BUFFER(SIZE_MAX);
    isolet_run_options options = puppet_options(LITERAL(""));
    (void)state;
    options.files = &(isolet_file){"up/secret", LITERAL("")};
    options.file_count = 1;
    assert_works(turn_encode(&body, &options, &(struct surroundings){0}, &limits, 1));
    memset(memmem(body.data, body.size, "up/", 3), '.', 2);
    assert_status(use_turn(&body), ISOLET_E_SAVED, "\"..\" part");
}

static void a_journal_cannot_list_more_files_than_a_turn_may_have(void **state)
{
    isolet_limits limits = ISOLET_LIMITS_INIT;
    struct buffer body = BUFFER(SIZE_MAX);
    (void)state;
    assert_works(turn_encode(&body, &(isolet_run_options){0}, &(struct surroundings){0}, &limits, 1));
    body.size--;
    buffer_put_number(&body, 100000);
    for (int i = 0; i < 100000; i++)
        buffer_put_bytes(&body, LITERAL("\1\0\0"));
    assert_status(use_turn(&body), ISOLET_E_SAVED, "the list of files is larger than its limit");
}

/* Declaring many tools costs the host far more than it costs this guest. */
static void the_replay_limit_counts_the_work_of_the_host(void **state)
{
    isolet_session *session = session_in(puppet);
    isolet_run_options options = puppet_options(LITERAL(""));
    isolet_limits limits = ISOLET_LIMITS_INIT;
    isolet_buffer saved = {0};
    (void)state;
    assert_works(isolet_tools_new(&options.tools));
    for (int i = 1000; i < 4000; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        assert_works(
            isolet_tools_add(options.tools, &(isolet_tool){.size = sizeof(isolet_tool), .name = name}));
    }
    assert_value(finished(turn_started(session, options)), "\"done\"");
    for (int i = 0; i < 100; i++)
        assert_works(history_add_turn(&session->history, buffer_bytes(&session->history.last->journal)));
    assert_works(saved_write(session, LITERAL(""), LITERAL(""), 0, &saved));
    isolet_session_free(session);
    isolet_tools_free(options.tools);

    limits.cpu = limits.replay = 0.05;
    isolet_session_options loading = {.size = sizeof loading, .limits = &limits};
    assert_status(isolet_session_load(puppet, bytes_of(saved), &loading, &session), ISOLET_E_LIMIT,
                  "replay limit");
    isolet_buffer_free(&saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_forgeries_leave_the_next_run_whole),
        cmocka_unit_test(pages_stay_inside_the_memory_and_its_limit),
        cmocka_unit_test(a_journal_cannot_list_more_files_than_a_turn_may_have),
        cmocka_unit_test(the_replay_limit_counts_the_work_of_the_host),
        cmocka_unit_test(a_journal_cannot_raise_a_limit),
        cmocka_unit_test(a_journal_cannot_name_a_file_outside_the_workspace),
    };
    assert_works(isolet_engine_new(
        &(isolet_engine_options){.size = sizeof(isolet_engine_options), .verify = true}, &python));
    assert_works(puppet_make("", ""));
    puppet = puppet_engine(ISOLET_RESTORE_RESET, true);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    isolet_engine_free(python);
    isolet_engine_free(puppet);
    return failed;
}
