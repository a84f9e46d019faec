/* The memo of prepared requests, with the real guest. */
#include "memory/pool.h"
#include "os/os.h"
#include "run/run.h"
#include "runs.h"

static isolet_engine *engine_with(size_t program_cache)
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    isolet_engine *engine = NULL;
    if (!os_scan_works())
        skip();
    options.program_cache = program_cache;
    options.isolation = ISOLET_ISOLATION_THREAD;
    assert_works(isolet_engine_new(&options, &engine));
    return engine;
}

/* Takes an instance up to the call of `execute`, and says whether it got there without the guest. Unless
 * `pages` is NULL, it gets the whole of the memory's difference from the image. */
static bool is_recalled(isolet_engine *engine, int number, struct buffer *pages)
{
    struct pool *pool = engine->pool;
    struct instance *instance = NULL;
    struct buffer request = TRUSTED_BUFFER;
    buffer_put_bytes(&request, LITERAL("{\"message\":999}\0\0"));
    buffer_printf(&request, "def f(x):\n    return [x + %d for _ in 'ab']", number);
    buffer_put(&request, "", 1);
    assert_works(pool->lender->acquire(pool, SLOT_MAPPED, LITERAL(""), GUEST_MEMORY_MAX, &instance));
    pool->lender->send(instance, EXPORT_EXECUTE, &request, request.size);
    bool was_there = instance->calling == EXPORT_EXECUTE;
    while (instance->calling != EXPORT_EXECUTE)
        if (isolate_poll(&instance->isolate) == ISOLATE_RETURNED)
            assert_true(pool->lender->go_on(instance));
    if (pages)
        assert_works(pool->lender->save(instance, pages));
    assert_works(pool->lender->release(pool, instance));
    return was_there;
}

static void from_the_third_time_the_same_memory_comes_without_the_guest(void **state)
{
    isolet_engine *engine = engine_with(256 << 20);
    struct buffer first = TRUSTED_BUFFER;
    (void)state;
    assert_false(is_recalled(engine, 0, &first));
    for (int time = 2; time < 6; time++) {
        struct buffer later = TRUSTED_BUFFER;
        assert_false(is_recalled(engine, time, NULL));
        assert_int_equal(is_recalled(engine, 0, &later), time > 2);
        assert_true(bytes_equal(buffer_bytes(&first), buffer_bytes(&later)));
        buffer_clear(&later);
    }
    buffer_clear(&first);
    isolet_engine_free(engine);
}

static void it_is_bounded_and_keeps_what_is_in_use(void **state)
{
    enum { SOURCES = 200 };
    isolet_engine *engine = engine_with(2 << 20);
    int kept = 0;
    (void)state;
    for (int i = 0; i < SOURCES; i++) {
        assert_false(is_recalled(engine, i, NULL) || is_recalled(engine, i, NULL));
        assert_true(is_recalled(engine, 0, NULL));
    }
    for (int i = SOURCES; i--;)
        kept += is_recalled(engine, i, NULL);
    assert_in_range(kept, 2, SOURCES / 4);
    isolet_engine_free(engine);
}

static void without_a_cache_nothing_is_kept(void **state)
{
    isolet_engine *engine = engine_with(0);
    (void)state;
    for (int time = 0; time < 4; time++)
        assert_false(is_recalled(engine, 0, NULL));
    isolet_engine_free(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(from_the_third_time_the_same_memory_comes_without_the_guest),
        cmocka_unit_test(it_is_bounded_and_keeps_what_is_in_use),
        cmocka_unit_test(without_a_cache_nothing_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
