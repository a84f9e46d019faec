/* The loader of saved state. The input is a script of tests/c/forgery.h's edits to a session that has a
 * checkpoint with files, a whole turn after it, and a paused turn. Each input is tried with and without the
 * checkpoint, as for the same image and for another. */
#include "forgery.h"
#include "puppet.h"
#include "target.h"

static isolet_engine *engine;
static isolet_buffer saved[2];

static int64_t read_clock(void *now)
{
    return *(int64_t *)now += 1000;
}

/* The journal is the same every time, so that a seed's offsets keep their meaning. */
static void take_turn(isolet_session *session, const char *script)
{
    int64_t now = 0;
    isolet_run_options options = puppet_options(isolet_text(script));
    options.flags = ISOLET_RUN_SEEDED;
    options.clock = read_clock;
    options.clock_context = &now;
    options.files = &(isolet_file){"d/in", LITERAL("text")};
    options.file_count = 1;
    isolet_run_free(finished(turn_started(session, options)));
}

static isolet_buffer save(bool with_checkpoint)
{
    isolet_session *session = session_in(engine);
    isolet_session *twin = NULL;
    isolet_buffer bytes = {0};
    take_turn(session, "open `workspace/a` 1\nwrite 4 0x30000 9");
    if (with_checkpoint)
        assert_works(isolet_session_fork(session, &twin));
    take_turn(session, "clock 1 0x1000\ncall `[\"echo\",[],{}]` 0x1000 99");
    take_turn(session,
              "start `[\"ask\",[1],{}]`\nstart `[\"fetch\",[],{}]`\nwait -1 1\nwait -1 1\nwrite 4 0 9");
    assert_true(isolet_session_is_paused(session));
    assert_works(isolet_session_dump(session, 0, &bytes));
    isolet_session_free(session);
    isolet_session_free(twin);
    return bytes;
}

static isolet_status use(isolet_buffer bytes)
{
    return use_saved(engine, bytes_of(bytes),
                     puppet_options(LITERAL("write 4 0 9\nopen `workspace/d/in` 8")));
}

FUZZ_SET_UP
{
    assert_works(puppet_make("", ""));
    engine = puppet_engine(ISOLET_RESTORE_RESET, false);
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        saved[i] = save(i);
        assert_works(use(saved[i]));
    }
}

FUZZ_TARGET
{
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        isolet_buffer forged = forge_saved(engine, bytes_of(saved[i]), input);
        use(forged);
        isolet_buffer_free(&forged);
    }
    assert_puppet_works(engine);
}
