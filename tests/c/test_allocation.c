/* Fails each of the library's allocations and mappings in turn: the linker sends them here. Every step must
 * then give the right result, or ISOLET_E_NOMEM and the right result when it is tried again. Leaks fail at
 * exit. */
#include "runs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local struct fault {
    bool armed, lasting, struck;
    size_t left;
} fault;

static bool strikes(void)
{
    if (!fault.armed)
        return false;
    if (fault.left) {
        fault.left--;
        return false;
    }
    fault.struck = true;
    fault.armed = fault.lasting;
    errno = ENOMEM;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
#define WRAP(name, failure, parameters, arguments)                                                           \
    __typeof__(name) __real_##name, __wrap_##name;                                                           \
    __typeof__(failure) __wrap_##name parameters                                                             \
    {                                                                                                        \
        return strikes() ? failure : __real_##name arguments;                                                \
    }
WRAP(malloc, NULL, (size_t size), (size))
WRAP(calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(realloc, NULL, (void *old, size_t size), (old, size))
WRAP(mprotect, -1, (void *at, size_t size, int access), (at, size, access))
WRAP(mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset))
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)

static size_t errors;

static bool must_repeat(isolet_status status)
{
    if (status == ISOLET_OK)
        return false;
    if (status != ISOLET_E_NOMEM || !fault.struck)
        fail_msg("a step gave %d: %s", status, isolet_last_error());
    errors++;
    fault.armed = false;
    return true;
}

#define STEP(call)                                                                                           \
    do {                                                                                                     \
        if (must_repeat(call))                                                                               \
            assert_works(call);                                                                              \
    } while (0)

/* Once with a single failure at each place, and once with every allocation from there on failing. */
static void fail_each_allocation_of(void (*scenario)(void))
{
    errors = 0;
    for (int lasting = 0; lasting < 2; lasting++) {
        fault.struck = true;
        for (size_t place = 0; fault.struck; place++) {
            fault = (struct fault){.armed = true, .lasting = lasting, .left = place};
            scenario();
            fault.armed = false;
        }
    }
    assert_true(errors > 40);
}

static isolet_engine *engine;

struct expected {
    const char *value, *out, *file, *error;
    isolet_outcome outcome;
};

/* Frees the run, which may be NULL if `status` is a failure. */
static isolet_status check(isolet_status status, isolet_run *run, struct expected expected)
{
    status = status ?: drive(run);
    if (status == ISOLET_OK) {
        const isolet_result *result = isolet_run_result(run);
        assert_bytes(result->error_message, expected.error ?: "");
        assert_int_equal(result->outcome, expected.outcome);
        assert_bytes(result->value, expected.value ?: "null");
        assert_bytes(result->out, expected.out ?: "");
        assert_int_equal(result->file_count, expected.file != NULL);
        if (expected.file)
            assert_bytes(result->files[0].content, expected.file);
    }
    isolet_run_free(run);
    return status;
}

#define EXPECT(...) ((struct expected){__VA_ARGS__})

static isolet_status run_once(isolet_engine *in, isolet_run_options options, struct expected expected)
{
    isolet_run *run = NULL;
    isolet_status status = isolet_run_start(in, &options, &run);
    return check(status, run, expected);
}

/* Long messages are parsed on the heap, and short ones are not. */
static void run_with_tools(void)
{
    isolet_run_options options = options_for("import os\n"
                                             "try: refuse()\n"
                                             "except ToolError as error: print(error)\n"
                                             "held = [os.open('in', os.O_RDONLY) for _ in range(9)]\n"
                                             "with open('out', 'w') as f: f.write(open('in').read() + name)\n"
                                             "os.rename('out', 'moved'); os.remove('in')\n"
                                             "len(echo('x' * 5000)[0]) + (await fetch(1))[0]");
    options.inputs = LITERAL("{\"name\":\"!\"}");
    options.files = &(isolet_file){"in", LITERAL("text")};
    options.file_count = 1;
    options.args = (const char *[]){"-v"};
    options.arg_count = 1;
    options.flags = ISOLET_RUN_OUTPUT_EVENTS | ISOLET_RUN_NO_EARLY_READS;
    STEP(run_once(engine, options, EXPECT(.value = "5001", .out = "refused\n", .file = "text!")));
    STEP(run_once(engine, options_for("submit('x' * 9)"), EXPECT(.value = "[\"xxxxxxxxx\"]")));
    STEP(run_once(engine, options_for("raise ValueError('no') from KeyError('x' * 5000)"),
                  EXPECT(.error = "no", .outcome = ISOLET_OUTCOME_EXCEPTION)));
}

static void a_run_with_tools(void **state)
{
    (void)state;
    fail_each_allocation_of(run_with_tools);
}

static void run_with_early_reads(void)
{
    STEP(run_once(engine, options_for("a = [read(i) for i in range(4)]\nprint(a)\nread(a[3][0] + 1)"),
                  EXPECT(.value = "[4]", .out = "[[0], [1], [2], [3]]\n")));
}

static void a_run_with_early_reads(void **state)
{
    (void)state;
    fail_each_allocation_of(run_with_early_reads);
}

/* Between the program's first call and its answer, all that the run does is for a scout. */
static void scout_without_memory(void)
{
    isolet_event event;
    fault.armed = false;
    isolet_run *run = started(engine, options_for("[read(i) for i in range(4)]"));
    const isolet_call first = *next_event(run, ISOLET_EVENT_CALL).call;
    do {
        fault.armed = fault.lasting || !fault.struck;
        assert_works(isolet_run_next(run, &event));
        fault.armed = false;
        if (event.type == ISOLET_EVENT_CALL)
            assert_works(answer_call(run, event.call));
    } while (event.type != ISOLET_EVENT_WAIT);
    assert_works(answer_call(run, &first));
    errors += fault.struck;
    assert_value(finished(run), "[[0],[1],[2],[3]]");
}

static void a_scout_never_fails_the_run(void **state)
{
    (void)state;
    fail_each_allocation_of(scout_without_memory);
}

static isolet_status take_turn(isolet_session *session, const char *source, struct expected expected)
{
    isolet_run_options options = options_for(source);
    isolet_run *run = NULL;
    options.flags = ISOLET_RUN_NO_EARLY_READS;
    isolet_status status = isolet_session_start(session, &options, &run);
    return check(status, run, expected);
}

static isolet_status resume(isolet_bytes saved, struct expected expected)
{
    isolet_run_options options = options_for("");
    isolet_run *run = NULL;
    isolet_status status =
        isolet_run_resume(engine, saved, &options, &run) ?: isolet_run_answer(run, 1, LITERAL("5"));
    return check(status, run, expected);
}

/* A turn that failed and was kept all the same would add to `x` twice. */
static void use_session(void)
{
    isolet_session *session = NULL, *twin = NULL, *loaded = NULL;
    isolet_buffer saved = {0}, paused = {0};
    STEP(isolet_session_new(engine, NULL, &session));
    STEP(take_turn(session, "x = [0]; open('log', 'a').write('a')", EXPECT(.value = "1", .file = "a")));
    STEP(isolet_session_fork(session, &twin));
    STEP(take_turn(twin, "x += echo(1); x", EXPECT(.value = "[0,1]")));
    STEP(take_turn(twin, "x += [2]; exit('no')", EXPECT(.error = "no", .outcome = ISOLET_OUTCOME_EXCEPTION)));
    STEP(isolet_session_dump(twin, 0, &saved));
    STEP(isolet_session_load(engine, bytes_of(saved), NULL, &loaded));
    STEP(take_turn(loaded, "x + [ask(), open('log').read()]", EXPECT(.outcome = ISOLET_OUTCOME_PAUSED)));
    STEP(isolet_session_dump(loaded, 0, &paused));
    STEP(resume(bytes_of(paused), EXPECT(.value = "[0,1,2,5,\"a\"]")));
    isolet_buffer_free(&saved);
    isolet_buffer_free(&paused);
    isolet_session_free(session);
    isolet_session_free(twin);
    isolet_session_free(loaded);
}

static void a_session_that_is_forked_saved_loaded_and_paused(void **state)
{
    (void)state;
    fail_each_allocation_of(use_session);
}

static char folder[] = "/tmp/isolet-test-XXXXXX";

static isolet_status apply(isolet_session *session, isolet_mounts *mounts)
{
    isolet_buffer changes = {0};
    isolet_status status = isolet_session_changes(session, &changes)
                               ?: isolet_mounts_apply(mounts, bytes_of(changes), session, 0);
    isolet_buffer_free(&changes);
    return status;
}

/* The program leaves the folder as it found it. */
static void use_mount(void)
{
    isolet_session *session = NULL, *twin = NULL;
    isolet_session_options options = ISOLET_SESSION_OPTIONS_INIT;
    options.env = (const char *[]){"A=1"};
    options.env_count = 1;
    STEP(isolet_mounts_new(&(isolet_mount){sizeof(isolet_mount), "p", folder, false}, 1, &options.mounts));
    STEP(isolet_session_new(engine, &options, &session));
    STEP(take_turn(session, "import os; os.mkdir('p/d'); open('p/d/a', 'w').write(os.environ['A'])",
                   EXPECT(.value = "1", .file = "1")));
    STEP(apply(session, options.mounts));
    STEP(take_turn(session, "os.rename('p/d', 'd'); os.listdir('p')", EXPECT(.value = "[]", .file = "1")));
    STEP(isolet_session_fork(session, &twin));
    STEP(apply(twin, options.mounts));
    isolet_session_free(twin);
    isolet_session_free(session);
    isolet_mounts_free(options.mounts);
}

static void a_session_with_a_mount(void **state)
{
    (void)state;
    assert_non_null(mkdtemp(folder));
    fail_each_allocation_of(use_mount);
    assert_int_equal(rmdir(folder), 0);
}

static void use_new_engine(void)
{
    isolet_engine *own = NULL;
    isolet_run_options options = options_for("tool('a\"b', 1)");
    STEP(isolet_engine_new(NULL, &own));
    STEP(isolet_tools_new(&options.tools));
    STEP(isolet_tools_add(options.tools, &(isolet_tool){.size = sizeof(isolet_tool), .name = "a\"b"}));
    STEP(run_once(own, options, EXPECT(.value = "[1]")));
    isolet_tools_free(options.tools);
    isolet_engine_free(own);
}

static void a_new_engine_with_new_tools(void **state)
{
    (void)state;
    fail_each_allocation_of(use_new_engine);
}

static int disarm(void **state)
{
    (void)state;
    fault.armed = false;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_run_with_tools, disarm),
        cmocka_unit_test_teardown(a_run_with_early_reads, disarm),
        cmocka_unit_test_teardown(a_scout_never_fails_the_run, disarm),
        cmocka_unit_test_teardown(a_session_that_is_forked_saved_loaded_and_paused, disarm),
        cmocka_unit_test_teardown(a_session_with_a_mount, disarm),
        cmocka_unit_test_teardown(a_new_engine_with_new_tools, disarm),
    };
    test_tools();
    assert_works(isolet_engine_new(NULL, &engine));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    isolet_engine_free(engine);
    return failed;
}
