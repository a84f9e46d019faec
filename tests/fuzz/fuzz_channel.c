/* All that a worker can say to its host. No worker is started: when the host waits for one, the input's next
 * line is written into the shared memory. The first letter chooses a Python run, a session, a WASI command or
 * an isolated run. A line is the numbers of a `struct report`, with `memory` counted from the image's, then
 * "|" and the bytes, in which \XX is hexadecimal. A line that starts with "!" has only a number, to be
 * claimed as its size. */
#include "base/json.h"
#include "os/helper.h"
#include "puppet.h"
#include "target.h"
#include "worker/workers.h"

#include <stdio.h>
#include <stdlib.h>

#define MODULE LITERAL("\0asm\1\0\0\0")

static isolet_engine *engine;
static char *script; /* what is left of it */

static size_t put_reply(char *line, char *out)
{
    struct report report = {0};
    uint64_t numbers[sizeof report / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = strtoull(line, &line, 0);
    memcpy(&report, numbers, sizeof report);
    report.memory += PUPPET_MEMORY;
    char *end = mempcpy(out, &report, sizeof report);
    for (line += *line == '|'; *line && end < out + LANE_BYTES / 2; line++) {
        bool is_escape = line[0] == '\\' && line[1] && line[2];
        *end++ = is_escape ? (char)strtoul((char[]){line[1], line[2], 0}, NULL, 16) : *line;
        line += is_escape ? 2 : 0;
    }
    return (size_t)(end - out);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
isolet_status __real_helper_start(const struct helper *helper, pid_t *process);
void __real_helper_end(pid_t process);

isolet_status __wrap_helper_start(const struct helper *helper, pid_t *process)
{
    return strcmp(helper->name, "isolet-worker") == 0 ? ISOLET_OK : __real_helper_start(helper, process);
}

void __wrap_helper_end(pid_t process)
{
    if (process)
        __real_helper_end(process);
}

void __wrap_os_shared_sleep(atomic_uint *turn, unsigned expected, int64_t timeout)
{
    (void)expected, (void)timeout;
    struct lane_memory *lane = (struct lane_memory *)turn;
    char *line = strsep(&script, "\n");
    lane->size = !line          ? 0
                 : *line == '!' ? (unsigned)strtoul(line + 1, NULL, 0)
                                : (unsigned)put_reply(line, lane->bytes);
    lane->cores[SIDE_WORKER] = lane->cores[SIDE_HOST];
    lane->turn = SIDE_HOST;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

FUZZ_SET_UP
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    assert_works(puppet_make("", ""));
    options.image = puppet_path();
    options.isolation = ISOLET_ISOLATION_PROCESS;
    script = (char[]){"0 4"};
    assert_works(isolet_engine_new(&options, &engine));
}

static isolet_status answer(void *unused, isolet_run *run, const isolet_event *event)
{
    (void)unused;
    if (event->type != ISOLET_EVENT_CALL)
        return ISOLET_OK;
    assert_in_range(event->call->tool, 0, TEST_TOOLS - 1);
    assert_works(json_check(event->call->args, YYJSON_TYPE_ARR, "args"));
    return isolet_run_answer(run, event->call->id, LITERAL("1"));
}

/* A worker may fail a run. But what a caller gets must be as sound as if it came from a guest. */
static void finish(isolet_run *run)
{
    const isolet_result *result =
        isolet_run_finish(run, answer, NULL) == ISOLET_OK ? isolet_run_result(run) : NULL;
    const isolet_isolated_reply *reply = isolet_isolated_result(run);
    assert_true(result || utf8_is_valid(bytes_from(isolet_last_error())));
    assert_true(!reply || (isolet_isolated_code_name(reply->code) && utf8_is_valid(reply->text)));
    if (result) {
        assert_non_null(isolet_outcome_name(result->outcome));
        assert_works(json_check(result->value, YYJSON_TYPE_NONE, "the value"));
        assert_true(utf8_is_valid(result->error_message) && utf8_is_valid(result->traceback));
        assert_true(result->out.size + result->err.size <= small_limits(engine).output);
        for (size_t i = 0; i < result->file_count; i++)
            assert_true(*result->files[i].path != '/' && strncmp(result->files[i].path, "../", 3) != 0);
    }
    isolet_run_free(run);
}

static void try_session(const isolet_run_options *options)
{
    isolet_session *session = NULL;
    assert_works(isolet_session_new(engine, NULL, &session));
    for (int turn = 0; turn < 2; turn++) {
        isolet_run *run = NULL;
        isolet_buffer saved = {0};
        if (isolet_session_start(session, options, &run) == ISOLET_OK)
            finish(run);
        isolet_session_dump(session, ISOLET_DUMP_NOT_PORTABLE, &saved);
        isolet_buffer_free(&saved);
    }
    isolet_session_free(session);
}

static isolet_run *start_isolated(void)
{
    static const char *const runner = "R";
    char digest[2 * sizeof(struct sha256) + 1];
    hex_encode(digest, sha256_of(MODULE).bytes, sizeof(struct sha256));
    isolet_isolated_options options = ISOLET_ISOLATED_OPTIONS_INIT;
    options.runner = options.scope = bytes_from(runner);
    options.permitted = &runner;
    options.permitted_count = 1;
    options.digest = bytes_from(digest);
    options.program = LITERAL("AGFzbQEAAAA=");
    options.input = LITERAL("{\"args\":[],\"files\":{}}");
    isolet_run *run = NULL;
    assert_works(isolet_isolated_start(engine, &options, &run));
    return run;
}

FUZZ_TARGET
{
    char *text = script = strndup(input.data ?: "", input.size);
    char kind = *strsep(&script, "\n");
    isolet_limits limits = small_limits(engine);
    isolet_run_options options = puppet_options(LITERAL(""));
    isolet_wasm_options command = ISOLET_WASM_OPTIONS_INIT;
    isolet_run *run = NULL;
    limits.wall = 0.05;
    options.limits = command.limits = &limits;
    command.module = MODULE;
    if (kind == 'w')
        assert_works(isolet_wasm_start(engine, &command, &run));
    if (kind == 's')
        try_session(&options);
    else
        finish(run ?: kind == 'i' ? start_isolated() : started(engine, options));
    free(text);
}
