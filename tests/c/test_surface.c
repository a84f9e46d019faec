/* What has been released of isolet.h, written out again, so that a change which would break a program that
 * was compiled against it does not compile. A line may be added here, but never changed or taken away. */
#include "checks.h"

#define MEMBER(owner, name, offset, ...)                                                                     \
    _Static_assert(offsetof(owner, name) == (offset) &&                                                      \
                       __builtin_types_compatible_p(__typeof__(((owner *)0)->name), __VA_ARGS__),            \
                   #owner "." #name)
#define CONSTANT(name, value) _Static_assert((name) == (value), #name)
#define SIZE(type, size) _Static_assert(sizeof(type) == (size), #type)
#define FUNCTION(name, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(name), __VA_ARGS__), #name)

MEMBER(isolet_bytes, data, 0, const char *);
MEMBER(isolet_bytes, size, 8, size_t);

MEMBER(isolet_buffer, data, 0, char *);
MEMBER(isolet_buffer, size, 8, size_t);

MEMBER(isolet_engine_options, size, 0, size_t);
MEMBER(isolet_engine_options, image, 8, const char *);
MEMBER(isolet_engine_options, restore, 16, isolet_restore);
MEMBER(isolet_engine_options, verify, 20, bool);
MEMBER(isolet_engine_options, program_cache, 24, size_t);
MEMBER(isolet_engine_options, notice, 32, void (*)(void *, const char *));
MEMBER(isolet_engine_options, notice_context, 40, void *);

MEMBER(isolet_engine_info, image_path, 0, const char *);
MEMBER(isolet_engine_info, image_id, 8, const char *);
MEMBER(isolet_engine_info, python_version, 16, const char *);
MEMBER(isolet_engine_info, wasmtime_version, 24, const char *);
MEMBER(isolet_engine_info, restore, 32, isolet_restore);
MEMBER(isolet_engine_info, restore_reason, 40, const char *);
MEMBER(isolet_engine_info, initial_memory, 48, uint64_t);

MEMBER(isolet_limits, size, 0, size_t);
MEMBER(isolet_limits, cpu, 8, double);
MEMBER(isolet_limits, wall, 16, double);
MEMBER(isolet_limits, memory, 24, uint64_t);
MEMBER(isolet_limits, output, 32, uint64_t);
MEMBER(isolet_limits, message, 40, uint64_t);
MEMBER(isolet_limits, files, 48, uint64_t);
MEMBER(isolet_limits, calls, 56, uint64_t);
MEMBER(isolet_limits, journal, 64, uint64_t);
MEMBER(isolet_limits, replay, 72, double);

MEMBER(isolet_tool, size, 0, size_t);
MEMBER(isolet_tool, name, 8, const char *);
MEMBER(isolet_tool, signature, 16, const char *);
MEMBER(isolet_tool, description, 24, const char *);
MEMBER(isolet_tool, flags, 32, uint32_t);

MEMBER(isolet_file, path, 0, const char *);
MEMBER(isolet_file, content, 8, isolet_bytes);

MEMBER(isolet_run_options, size, 0, size_t);
MEMBER(isolet_run_options, source, 8, isolet_bytes);
MEMBER(isolet_run_options, inputs, 24, isolet_bytes);
MEMBER(isolet_run_options, tools, 40, isolet_tools *);
MEMBER(isolet_run_options, limits, 48, const isolet_limits *);
MEMBER(isolet_run_options, files, 56, const isolet_file *);
MEMBER(isolet_run_options, file_count, 64, size_t);
MEMBER(isolet_run_options, name, 72, const char *);
MEMBER(isolet_run_options, args, 80, const char *const *);
MEMBER(isolet_run_options, arg_count, 88, size_t);
MEMBER(isolet_run_options, flags, 96, uint32_t);
MEMBER(isolet_run_options, seed, 104, uint64_t);
MEMBER(isolet_run_options, slice, 112, double);
MEMBER(isolet_run_options, clock, 120, int64_t (*)(void *));
MEMBER(isolet_run_options, clock_context, 128, void *);

MEMBER(isolet_call, id, 0, uint64_t);
MEMBER(isolet_call, tool, 8, size_t);
MEMBER(isolet_call, name, 16, const char *);
MEMBER(isolet_call, args, 24, isolet_bytes);
MEMBER(isolet_call, kwargs, 40, isolet_bytes);
MEMBER(isolet_call, state, 56, isolet_call_state);
MEMBER(isolet_call, early, 60, bool);
MEMBER(isolet_call, wasted, 61, bool);
MEMBER(isolet_call, start, 64, double);
MEMBER(isolet_call, end, 72, double);

MEMBER(isolet_event, type, 0, isolet_event_type);
MEMBER(isolet_event, call, 8, const isolet_call *);
MEMBER(isolet_event, stream, 16, isolet_stream);
MEMBER(isolet_event, text, 24, isolet_bytes);
MEMBER(isolet_event, timeout, 40, double);

MEMBER(isolet_stats, cpu, 0, double);
MEMBER(isolet_stats, wall, 8, double);
MEMBER(isolet_stats, memory, 16, uint64_t);
MEMBER(isolet_stats, calls, 24, uint64_t);
MEMBER(isolet_stats, early_started, 32, uint64_t);
MEMBER(isolet_stats, early_claimed, 40, uint64_t);
MEMBER(isolet_stats, early_wasted, 48, uint64_t);
MEMBER(isolet_stats, restore, 56, isolet_restore);

MEMBER(isolet_result, outcome, 0, isolet_outcome);
MEMBER(isolet_result, value, 8, isolet_bytes);
MEMBER(isolet_result, value_is_repr, 24, bool);
MEMBER(isolet_result, out, 32, isolet_bytes);
MEMBER(isolet_result, err, 48, isolet_bytes);
MEMBER(isolet_result, truncated, 64, bool);
MEMBER(isolet_result, error_type, 72, isolet_bytes);
MEMBER(isolet_result, error_message, 88, isolet_bytes);
MEMBER(isolet_result, traceback, 104, isolet_bytes);
MEMBER(isolet_result, exit_code, 120, int64_t);
MEMBER(isolet_result, files, 128, const isolet_file *);
MEMBER(isolet_result, file_count, 136, size_t);
MEMBER(isolet_result, deleted, 144, const char *const *);
MEMBER(isolet_result, deleted_count, 152, size_t);
MEMBER(isolet_result, calls, 160, const isolet_call *const *);
MEMBER(isolet_result, call_count, 168, size_t);
MEMBER(isolet_result, rolled_back, 176, bool);
MEMBER(isolet_result, stats, 184, const isolet_stats *);
MEMBER(isolet_result, warning, 192, isolet_bytes);

MEMBER(isolet_session_options, size, 0, size_t);
MEMBER(isolet_session_options, tools, 8, isolet_tools *);
MEMBER(isolet_session_options, limits, 16, const isolet_limits *);
MEMBER(isolet_session_options, flags, 24, uint32_t);

MEMBER(isolet_image_options, size, 0, size_t);
MEMBER(isolet_image_options, packages, 8, const isolet_file *);
MEMBER(isolet_image_options, package_count, 16, size_t);
MEMBER(isolet_image_options, data, 24, const isolet_file *);
MEMBER(isolet_image_options, data_count, 32, size_t);
MEMBER(isolet_image_options, setup, 40, isolet_bytes);
MEMBER(isolet_image_options, limits, 56, const isolet_limits *);
MEMBER(isolet_image_options, output, 64, void (*)(void *, isolet_stream, isolet_bytes));
MEMBER(isolet_image_options, output_context, 72, void *);

MEMBER(isolet_wasm_options, size, 0, size_t);
MEMBER(isolet_wasm_options, module, 8, isolet_bytes);
MEMBER(isolet_wasm_options, name, 24, const char *);
MEMBER(isolet_wasm_options, args, 32, const char *const *);
MEMBER(isolet_wasm_options, arg_count, 40, size_t);
MEMBER(isolet_wasm_options, env, 48, const char *const *);
MEMBER(isolet_wasm_options, env_count, 56, size_t);
MEMBER(isolet_wasm_options, input, 64, isolet_bytes);
MEMBER(isolet_wasm_options, files, 80, const isolet_file *);
MEMBER(isolet_wasm_options, file_count, 88, size_t);
MEMBER(isolet_wasm_options, limits, 96, const isolet_limits *);
MEMBER(isolet_wasm_options, flags, 104, uint32_t);
MEMBER(isolet_wasm_options, slice, 112, double);

MEMBER(isolet_cache_stats, size, 0, size_t);
MEMBER(isolet_cache_stats, programs, 8, uint64_t);
MEMBER(isolet_cache_stats, bytes, 16, uint64_t);
MEMBER(isolet_cache_stats, compilations, 24, uint64_t);

MEMBER(isolet_isolated_options, size, 0, size_t);
MEMBER(isolet_isolated_options, runner, 8, isolet_bytes);
MEMBER(isolet_isolated_options, scope, 24, isolet_bytes);
MEMBER(isolet_isolated_options, digest, 40, isolet_bytes);
MEMBER(isolet_isolated_options, program, 56, isolet_bytes);
MEMBER(isolet_isolated_options, input, 72, isolet_bytes);
MEMBER(isolet_isolated_options, permitted, 88, const char *const *);
MEMBER(isolet_isolated_options, permitted_count, 96, size_t);
MEMBER(isolet_isolated_options, bound, 104, const char *const *);
MEMBER(isolet_isolated_options, bound_count, 112, size_t);
MEMBER(isolet_isolated_options, cpu, 120, double);
MEMBER(isolet_isolated_options, memory, 128, uint64_t);
MEMBER(isolet_isolated_options, slice, 136, double);

MEMBER(isolet_isolated_reply, code, 0, isolet_isolated_code);
MEMBER(isolet_isolated_reply, text, 8, isolet_bytes);
MEMBER(isolet_isolated_reply, key, 24, isolet_bytes);

CONSTANT(ISOLET_OK, 0);
CONSTANT(ISOLET_E_ARGUMENT, 1);
CONSTANT(ISOLET_E_STATE, 2);
CONSTANT(ISOLET_E_LIMIT, 3);
CONSTANT(ISOLET_E_NOMEM, 4);
CONSTANT(ISOLET_E_SYSTEM, 5);
CONSTANT(ISOLET_E_IMAGE, 6);
CONSTANT(ISOLET_E_VERIFY, 7);
CONSTANT(ISOLET_E_SAVED, 8);
CONSTANT(ISOLET_E_DIVERGED, 9);
CONSTANT(ISOLET_E_MODULE, 10);
CONSTANT(ISOLET_RESTORE_RESET, 0);
CONSTANT(ISOLET_RESTORE_COW, 1);
CONSTANT(ISOLET_RESTORE_COPY, 2);
CONSTANT(ISOLET_RESTORE_COLD, 3);
CONSTANT(ISOLET_TOOL_AWAITABLE, 1);
CONSTANT(ISOLET_TOOL_EARLY, 2);
CONSTANT(ISOLET_TOOL_FINAL, 4);
CONSTANT(ISOLET_TOOL_PAUSES, 8);
CONSTANT(ISOLET_RUN_OUTPUT_EVENTS, 1);
CONSTANT(ISOLET_RUN_SOURCE_IS_FILE, 2);
CONSTANT(ISOLET_RUN_STREAMED_SOURCE, 4);
CONSTANT(ISOLET_RUN_NO_EARLY_READS, 8);
CONSTANT(ISOLET_RUN_SAVABLE, 16);
CONSTANT(ISOLET_RUN_SEEDED, 32);
CONSTANT(ISOLET_RUN_ALLOW_DIVERGENCE, 64);
CONSTANT(ISOLET_CALL_OPEN, 0);
CONSTANT(ISOLET_CALL_ANSWERED, 1);
CONSTANT(ISOLET_CALL_FAILED, 2);
CONSTANT(ISOLET_CALL_CANCELLED, 3);
CONSTANT(ISOLET_STDOUT, 1);
CONSTANT(ISOLET_STDERR, 2);
CONSTANT(ISOLET_EVENT_CALL, 0);
CONSTANT(ISOLET_EVENT_DROP, 1);
CONSTANT(ISOLET_EVENT_OUTPUT, 2);
CONSTANT(ISOLET_EVENT_WAIT, 3);
CONSTANT(ISOLET_EVENT_SLICE, 4);
CONSTANT(ISOLET_EVENT_DONE, 5);
CONSTANT(ISOLET_OUTCOME_OK, 0);
CONSTANT(ISOLET_OUTCOME_PAUSED, 1);
CONSTANT(ISOLET_OUTCOME_EXCEPTION, 2);
CONSTANT(ISOLET_OUTCOME_CPU, 3);
CONSTANT(ISOLET_OUTCOME_WALL, 4);
CONSTANT(ISOLET_OUTCOME_MEMORY, 5);
CONSTANT(ISOLET_OUTCOME_CANCELLED, 6);
CONSTANT(ISOLET_OUTCOME_CRASH, 7);
CONSTANT(ISOLET_SESSION_LAZY, 1);
CONSTANT(ISOLET_SESSION_ALLOW_DIVERGENCE, 2);
CONSTANT(ISOLET_DUMP_NOT_PORTABLE, 1);
CONSTANT(ISOLET_ISOLATED_OK, 0);
CONSTANT(ISOLET_ISOLATED_RUNNER_INVALID, 1);
CONSTANT(ISOLET_ISOLATED_SCOPE_INVALID, 2);
CONSTANT(ISOLET_ISOLATED_DIGEST_INVALID, 3);
CONSTANT(ISOLET_ISOLATED_PROGRAM_INVALID, 4);
CONSTANT(ISOLET_ISOLATED_INPUT_TOO_LARGE, 5);
CONSTANT(ISOLET_ISOLATED_PROGRAM_NOT_BASE64, 6);
CONSTANT(ISOLET_ISOLATED_DIGEST_MISMATCH, 7);
CONSTANT(ISOLET_ISOLATED_RUNNER_NOT_PERMITTED, 8);
CONSTANT(ISOLET_ISOLATED_RUNNER_NOT_BOUND, 9);
CONSTANT(ISOLET_ISOLATED_PROGRAM_NOT_WASM, 10);
CONSTANT(ISOLET_ISOLATED_COMPILER_LIMIT, 11);
CONSTANT(ISOLET_ISOLATED_INPUT_NOT_JSON, 12);
CONSTANT(ISOLET_ISOLATED_ARGS_INVALID, 13);
CONSTANT(ISOLET_ISOLATED_FILES_INVALID, 14);
CONSTANT(ISOLET_ISOLATED_CPU_LIMIT, 15);
CONSTANT(ISOLET_ISOLATED_MEMORY_LIMIT, 16);
CONSTANT(ISOLET_ISOLATED_CANCELLED, 17);
CONSTANT(ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE, 18);
CONSTANT(ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8, 19);
CONSTANT(ISOLET_ISOLATED_HOST_FAILURE, 20);
CONSTANT(ISOLET_CALLS_IN_FLIGHT, 64);

/* The caller allocates these without saying their size, so they cannot even grow. */
SIZE(isolet_bytes, 16);
SIZE(isolet_buffer, 16);
SIZE(isolet_file, 24);
SIZE(isolet_event, 48);

FUNCTION(isolet_version, const char *(void));
FUNCTION(isolet_last_error, const char *(void));
FUNCTION(isolet_text, isolet_bytes(const char *));
FUNCTION(isolet_buffer_free, void(isolet_buffer *));
FUNCTION(isolet_engine_new, isolet_status(const isolet_engine_options *, isolet_engine **));
FUNCTION(isolet_engine_free, void(isolet_engine *));
FUNCTION(isolet_engine_describe, const isolet_engine_info *(const isolet_engine *));
FUNCTION(isolet_restore_name, const char *(isolet_restore));
FUNCTION(isolet_tools_new, isolet_status(isolet_tools **));
FUNCTION(isolet_tools_add, isolet_status(isolet_tools *, const isolet_tool *));
FUNCTION(isolet_tools_free, void(isolet_tools *));
FUNCTION(isolet_run_start, isolet_status(isolet_engine *, const isolet_run_options *, isolet_run **));
FUNCTION(isolet_run_next, isolet_status(isolet_run *, isolet_event *));
FUNCTION(isolet_run_answer, isolet_status(isolet_run *, uint64_t, isolet_bytes));
FUNCTION(isolet_run_fail, isolet_status(isolet_run *, uint64_t, isolet_bytes));
FUNCTION(isolet_run_feed, isolet_status(isolet_run *, isolet_bytes, bool));
FUNCTION(isolet_run_cancel, void(isolet_run *));
FUNCTION(isolet_run_sleep, void(isolet_run *, double));
FUNCTION(isolet_run_finish, isolet_status(isolet_run *, isolet_handler, void *));
FUNCTION(isolet_run_result, const isolet_result *(const isolet_run *));
FUNCTION(isolet_run_free, void(isolet_run *));
FUNCTION(isolet_outcome_name, const char *(isolet_outcome));
FUNCTION(isolet_session_new,
         isolet_status(isolet_engine *, const isolet_session_options *, isolet_session **));
FUNCTION(isolet_session_start, isolet_status(isolet_session *, const isolet_run_options *, isolet_run **));
FUNCTION(isolet_session_fork, isolet_status(isolet_session *, isolet_session **));
FUNCTION(isolet_session_free, void(isolet_session *));
FUNCTION(isolet_run_dump, isolet_status(isolet_run *, uint32_t, isolet_buffer *));
FUNCTION(isolet_run_resume,
         isolet_status(isolet_engine *, isolet_bytes, const isolet_run_options *, isolet_run **));
FUNCTION(isolet_session_dump, isolet_status(isolet_session *, uint32_t, isolet_buffer *));
FUNCTION(isolet_session_dump_after, isolet_status(isolet_session *, isolet_bytes, uint32_t, isolet_buffer *));
FUNCTION(isolet_dump_max, uint64_t(const isolet_limits *));
FUNCTION(isolet_session_warning, const char *(const isolet_session *));
FUNCTION(isolet_session_is_portable, bool(const isolet_session *));
FUNCTION(isolet_session_load,
         isolet_status(isolet_engine *, isolet_bytes, const isolet_session_options *, isolet_session **));
FUNCTION(isolet_session_is_paused, bool(const isolet_session *));
FUNCTION(isolet_session_resume, isolet_status(isolet_session *, const isolet_run_options *, isolet_run **));
FUNCTION(isolet_image_make, isolet_status(isolet_engine *, const isolet_image_options *, const char *));
FUNCTION(isolet_wasm_start, isolet_status(isolet_engine *, const isolet_wasm_options *, isolet_run **));
FUNCTION(isolet_cache_describe, isolet_status(isolet_engine *, isolet_cache_stats *));
FUNCTION(isolet_cache_contains, bool(isolet_engine *, isolet_bytes));
FUNCTION(isolet_isolated_start,
         isolet_status(isolet_engine *, const isolet_isolated_options *, isolet_run **));
FUNCTION(isolet_isolated_result, const isolet_isolated_reply *(const isolet_run *));
FUNCTION(isolet_isolated_run, isolet_status(isolet_engine *, const isolet_isolated_options *,
                                            isolet_isolated_code *, isolet_buffer *));
FUNCTION(isolet_isolated_code_name, const char *(isolet_isolated_code));

static void the_defaults_stay(void **state)
{
    const isolet_limits limits = ISOLET_LIMITS_INIT;
    const isolet_limits released = {sizeof limits, 10,        60,    512 << 20, 1 << 20,
                                    16 << 20,      256 << 20, 10000, 64 << 20,  60};
    const isolet_isolated_options isolated = ISOLET_ISOLATED_OPTIONS_INIT;
    (void)state;
    assert_memory_equal(&limits, &released, offsetof(isolet_limits, replay) + sizeof limits.replay);
    assert_true(isolated.cpu == 1 && isolated.memory == 512 << 20);
    assert_int_equal(((isolet_engine_options)ISOLET_ENGINE_OPTIONS_INIT).restore, ISOLET_RESTORE_RESET);
    assert_int_equal(((isolet_run_options)ISOLET_RUN_OPTIONS_INIT).flags, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_defaults_stay)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
