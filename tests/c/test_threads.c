/* What isolet.h lets threads do at once. `make test` runs this under ThreadSanitizer too. */
#include "runs.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <wasmtime.h>

enum { THREADS = 4 };

static isolet_engine *engine;

static void in_threads(void *(*function)(void *), void *const arguments[THREADS])
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(pthread_create(&threads[i], NULL, function, arguments[i]));
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(pthread_join(threads[i], NULL));
}

static void *run_programs(void *name)
{
    char source[160], value[32];
    (void)snprintf(source, sizeof source, "assert 'mine' not in globals()\nmine = '%s'\nread(mine) + read(1)",
                   (char *)name);
    (void)snprintf(value, sizeof value, "[\"%s\",1]", (char *)name);
    for (int i = 0; i < 15; i++)
        assert_value(finished(started(engine, options_for(source))), value);
    assert_value(finished(started(engine, options_for("len(bytes(99 << 20))"))), "103809024");
    return NULL;
}

static void threads_share_an_engine_and_its_tools(void **state)
{
    (void)state;
    in_threads(run_programs, (void *[]){"a", "b", "c", "d"});
}

static void *use_own_engine(void *unused)
{
    isolet_engine *own = NULL;
    assert_works(isolet_engine_new(NULL, &own));
    isolet_run *run = started(own, options_for("sum(range(10 ** 6))"));
    isolet_engine_free(own);
    assert_value(finished(run), "499999500000");
    return unused;
}

static void engines_come_and_go_while_others_run(void **state)
{
    (void)state;
    in_threads(use_own_engine, (void *[THREADS]){NULL});
}

static void *use_twin(void *twin)
{
    isolet_buffer saved = {0};
    assert_value(finished(turn_started(twin, options_for("x += echo(2); x"))), "[1,2]");
    assert_works(isolet_session_dump(twin, ISOLET_DUMP_NOT_PORTABLE, &saved));
    isolet_buffer_free(&saved);
    isolet_session_free(twin);
    return NULL;
}

static void forks_that_share_a_checkpoint_run_at_once(void **state)
{
    isolet_session *sessions[THREADS] = {session_in(engine)};
    (void)state;
    assert_value(finished(turn_started(sessions[0], options_for("x = [1]"))), "null");
    for (size_t i = 1; i < THREADS; i++)
        assert_works(isolet_session_fork(sessions[0], &sessions[i]));
    in_threads(use_twin, (void **)sessions);
}

static void *take_one_event(void *run)
{
    isolet_event event;
    assert_works(isolet_run_next(run, &event));
    if (event.type == ISOLET_EVENT_CALL)
        assert_works(answer_call(run, event.call));
    return NULL;
}

static void each_event_may_be_taken_by_another_thread(void **state)
{
    isolet_run *runs[THREADS];
    (void)state;
    for (size_t i = 0; i < THREADS; i++)
        runs[i] = started(engine, options_for("sum(echo(sum(range(200000)))[0] for _ in range(3))"));
    for (size_t i = 0; i < THREADS; i++)
        while (!isolet_run_result(runs[i]))
            in_threads(take_one_event, (void **)runs);
    for (size_t i = 0; i < THREADS; i++)
        assert_value(runs[i], "59999700000");
}

static sem_t under_way;

static isolet_status tell_and_answer(void *unused, isolet_run *run, const isolet_event *event)
{
    (void)unused;
    sem_post(&under_way);
    return answer_call(run, event->call);
}

static void *finish(void *run)
{
    assert_works(isolet_run_finish(run, tell_and_answer, NULL));
    return NULL;
}

static void another_thread_cancels_a_run_that_computes_or_sleeps(void **state)
{
    static const char *const sources[] = {"echo()\nwhile True: pass", "import time; echo(); time.sleep(50)"};
    (void)state;
    assert_ok(sem_init(&under_way, 0, 0));
    for (long i = 0; i < 8; i++) {
        isolet_run *run = started(engine, options_for(sources[i % 2]));
        pthread_t thread;
        assert_ok(pthread_create(&thread, NULL, finish, run));
        assert_ok(sem_wait(&under_way));
        nanosleep(&(struct timespec){.tv_nsec = i / 2 * 2000000}, NULL);
        isolet_run_cancel(run);
        assert_ok(pthread_join(thread, NULL));
        assert_true(isolet_run_result(run)->stats->wall < 40);
        assert_outcome(run, ISOLET_OUTCOME_CANCELLED, "cancelled");
    }
}

static void *run_module(void *wasm)
{
    isolet_wasm_options options = ISOLET_WASM_OPTIONS_INIT;
    options.module = (isolet_bytes){((wasm_byte_vec_t *)wasm)->data, ((wasm_byte_vec_t *)wasm)->size};
    for (int i = 0; i < 10; i++) {
        isolet_run *run = NULL;
        assert_works(isolet_wasm_start(engine, &options, &run));
        assert_works(isolet_run_finish(run, NULL, NULL));
        assert_outcome(run, ISOLET_OUTCOME_CRASH, "unreachable");
    }
    return NULL;
}

static void threads_share_one_compilation(void **state)
{
    static const char text[] =
        "(module (memory (export \"memory\") 1) (func (export \"_start\") unreachable))";
    isolet_cache_stats stats = ISOLET_CACHE_STATS_INIT;
    wasm_byte_vec_t wasm;
    (void)state;
    assert_null(wasmtime_wat2wasm(text, strlen(text), &wasm));
    in_threads(run_module, (void *[]){&wasm, &wasm, &wasm, &wasm});
    assert_works(isolet_cache_describe(engine, &stats));
    assert_int_equal(stats.compilations, 1);
    wasm_byte_vec_delete(&wasm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_an_engine_and_its_tools),
        cmocka_unit_test(engines_come_and_go_while_others_run),
        cmocka_unit_test(forks_that_share_a_checkpoint_run_at_once),
        cmocka_unit_test(each_event_may_be_taken_by_another_thread),
        cmocka_unit_test(another_thread_cancels_a_run_that_computes_or_sleeps),
        cmocka_unit_test(threads_share_one_compilation),
    };
    /* cmocka cannot jump out of a failed assertion on another thread. */
    assert_ok(setenv("CMOCKA_TEST_ABORT", "1", true));
    test_tools();
    assert_works(isolet_engine_new(NULL, &engine));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    isolet_engine_free(engine);
    return failed;
}
