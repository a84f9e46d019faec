/* The restore path when the kernel misbehaves. The linker sends the library's ioctl and mprotect calls here.
 */
#include "puppet.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <wasmtime.h>

static enum { HONEST, REFUSED, BLIND, ONE_REGION, FAILS_LATER, STALLS_LATER } scan;
enum { TWO_PAGES = 2 << 16 };
static unsigned scans;
static bool protects_in_part, refuses_sparse;

/* The words of struct pm_scan_arg. */
enum { START = 2, END, WALK_END, REGION_COUNT = 6 };

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
int __real_ioctl(int descriptor, unsigned long request, uint64_t *words);
int __real_mprotect(void *at, size_t size, int access);

/* As when the range spans two mappings, and splitting the second would pass vm.max_map_count. */
int __wrap_mprotect(void *at, size_t size, int access)
{
    if (!protects_in_part || size != TWO_PAGES)
        return __real_mprotect(at, size, access);
    protects_in_part = false;
    __real_mprotect(at, size / 2, access);
    errno = ENOMEM;
    return -1;
}

int __wrap_ioctl(int descriptor, unsigned long request, uint64_t *words)
{
    if (_IOC_TYPE(request) == UFFDIO)
        return refuses_sparse ? -1 : __real_ioctl(descriptor, request, words);
    bool is_later = ++scans > 2;
    if (scan == REFUSED || (scan == FAILS_LATER && is_later)) {
        errno = ENOTTY;
        return -1;
    }
    if (scan == BLIND || (scan == STALLS_LATER && is_later)) {
        words[WALK_END] = words[scan == BLIND ? END : START];
        return 0;
    }
    if (scan != HONEST)
        words[REGION_COUNT] = 1;
    return __real_ioctl(descriptor, request, words);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Writes to the image's own pages, and to `pages` of zeros with a gap after each. */
static isolet_run *scribble(isolet_engine *engine, unsigned pages)
{
    char script[128];
    (void)snprintf(script, sizeof script, "store 0x1000 1\nstore 0x30000 1\nscatter 0x40000 0x2000 %u",
                   pages);
    scans = 0;
    return started(engine, puppet_options(isolet_text(script)));
}

static void assert_isolated(isolet_engine *engine, unsigned pages)
{
    assert_value(finished(scribble(engine, pages)), "\"done\"");
    assert_puppet_works(engine);
}

static isolet_engine *resetting_engine(void)
{
    scan = HONEST;
    isolet_engine *engine = puppet_engine(ISOLET_RESTORE_RESET, true);
    if (isolet_engine_describe(engine)->restore == ISOLET_RESTORE_RESET)
        return engine;
    isolet_engine_free(engine);
    skip();
    return NULL;
}

static void without_a_scan_that_works_the_engine_uses_cow_and_says_so(void **state)
{
    (void)state;
    for (scan = REFUSED; scan <= BLIND; scan++) {
        isolet_engine *engine = puppet_engine(ISOLET_RESTORE_RESET, true);
        assert_int_equal(isolet_engine_describe(engine)->restore, ISOLET_RESTORE_COW);
        assert_holds(isolet_text(isolet_engine_describe(engine)->restore_reason), "PAGEMAP_SCAN");
        isolet_run *run = finished(scribble(engine, 100));
        assert_int_equal(isolet_run_result(run)->stats->restore, ISOLET_RESTORE_COW);
        assert_value(run, "\"done\"");
        assert_puppet_works(engine);
        isolet_engine_free(engine);
    }
}

static void a_scan_that_stops_early_is_continued(void **state)
{
    static const unsigned counts[] = {1, 250, 255, 256, 257, 511, 513, 1000, 1025, 2000};
    isolet_engine *engine = resetting_engine();
    (void)state;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        assert_isolated(engine, counts[i]);
    scan = ONE_REGION;
    scans = 0;
    assert_value(puppet_run(engine, "scatter 0x40000 0x20000 100"), "\"done\""); /* apart at any page size */
    assert_true(scans > 100);
    isolet_engine_free(engine);
}

static void a_scan_that_fails_later_loses_no_page(void **state)
{
    static const unsigned failures[] = {REFUSED, FAILS_LATER, STALLS_LATER};
    isolet_engine *engine = resetting_engine();
    (void)state;
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        isolet_session *session = session_in(engine);
        isolet_session *twin = NULL;
        scan = failures[i];
        assert_isolated(engine, 100);
        isolet_run_options options = puppet_options(LITERAL("scatter 0x40000 0x2000 9"));
        assert_value(finished(turn_started(session, options)), "\"done\"");
        scans = 0;
        assert_works(isolet_session_fork(session, &twin));
        isolet_run *run = finished(turn_started(twin, puppet_options(LITERAL("load 0x50000"))));
        assert_steps(run, "238 ");
        isolet_run_free(run);
        isolet_session_free(session);
        isolet_session_free(twin);
    }
    isolet_engine_free(engine);
}

static isolet_restore restore_of_a_run(isolet_engine *engine)
{
    isolet_run *run = finished(scribble(engine, 1));
    isolet_restore restore = isolet_run_result(run)->stats->restore;
    isolet_run_free(run);
    return restore;
}

static void stats_and_description_follow_a_scan_that_comes_and_goes(void **state)
{
    isolet_engine *engine = resetting_engine();
    const isolet_engine_info *first = isolet_engine_describe(engine);
    (void)state;
    scan = REFUSED;
    assert_int_equal(restore_of_a_run(engine), ISOLET_RESTORE_COW);
    scan = HONEST;
    assert_null(isolet_engine_describe(engine)->restore_reason);
    scan = REFUSED;
    assert_int_equal(isolet_engine_describe(engine)->restore, ISOLET_RESTORE_COW);
    assert_holds(isolet_text(isolet_engine_describe(engine)->restore_reason), "PAGEMAP_SCAN");
    assert_int_equal(first->restore, ISOLET_RESTORE_RESET);
    scan = HONEST;
    assert_int_equal(restore_of_a_run(engine), ISOLET_RESTORE_RESET);
    isolet_engine_free(engine);
}

static void a_slot_that_is_used_for_long_stays_isolated_sparse_or_not(void **state)
{
    (void)state;
    for (int refuses = 1; refuses >= 0; refuses--) {
        isolet_engine *engine = resetting_engine();
        refuses_sparse = refuses;
        for (unsigned pages = 1; pages <= 50; pages++)
            assert_isolated(engine, pages);
        isolet_engine_free(engine);
    }
}

/* Without this, the tests above could pass because verifying sees nothing. */
static void verifying_notices_a_page_that_was_missed(void **state)
{
    isolet_engine *engine = resetting_engine();
    (void)state;
    scan = BLIND;
    isolet_run *run = scribble(engine, 1);
    assert_status(drive(run), ISOLET_E_VERIFY, "differs from the image");
    isolet_run_free(run);
    scan = HONEST;
    assert_puppet_works(engine);
    isolet_engine_free(engine);
}

static void grown_memory_is_out_of_reach_and_then_zero_in_every_mode(void **state)
{
    (void)state;
    scan = HONEST;
    for (isolet_restore restore = 0; isolet_restore_name(restore); restore++) {
        isolet_engine *engine = puppet_engine(restore, false);
        for (int again = 0; again < 20; again++) {
            isolet_run *run = puppet_run(engine, again % 2 ? "grow 2\nload 0x1010000\nstore 0x1010000 5"
                                                           : "grow 900\nload 0x1010000\nstore 0x1010000 5");
            assert_steps(run, "256 0 0 ");
            isolet_run_free(run);
            assert_outcome(puppet_run(engine, "load 0x1010000"), ISOLET_OUTCOME_CRASH, "out of bounds");
            assert_isolated(engine, 10);
        }
        isolet_engine_free(engine);
    }
}

static void memory_that_grew_in_part_does_not_reach_the_next_run(void **state)
{
    (void)state;
    scan = HONEST;
    for (isolet_restore restore = ISOLET_RESTORE_RESET; restore <= ISOLET_RESTORE_COW; restore++) {
        isolet_engine *engine = puppet_engine(restore, true);
        assert_puppet_works(engine);
        isolet_run *run = started(engine, puppet_options(LITERAL("grow 2\nstore 0x1000000 5")));
        protects_in_part = true;
        isolet_status status = drive(run);
        isolet_run_free(run);
        run = puppet_run(engine, "grow 1\nload 0x1000000");
        assert_steps(run, "256 0 ");
        assert_int_equal(status, ISOLET_E_NOMEM);
        isolet_run_free(run);
        isolet_engine_free(engine);
    }
}

static void nor_does_that_of_a_compiled_program(void **state)
{
    static const char text[] = "(module (memory (export \"memory\") 1) (func (export \"_start\")"
                               " (drop (memory.grow (i32.const 2)))"
                               " (if (i32.load (i32.const 0x10000)) (then unreachable))"
                               " (i32.store (i32.const 0x10000) (i32.const 5))))";
    isolet_engine *engine = puppet_engine(ISOLET_RESTORE_COW, false);
    isolet_wasm_options options = ISOLET_WASM_OPTIONS_INIT;
    wasm_byte_vec_t wasm;
    (void)state;
    assert_null(wasmtime_wat2wasm(text, strlen(text), &wasm));
    options.module = (isolet_bytes){wasm.data, wasm.size};
    protects_in_part = true;
    for (int again = 0; again < 2; again++) {
        isolet_run *run = NULL;
        assert_works(isolet_wasm_start(engine, &options, &run));
        assert_works(isolet_run_finish(run, NULL, NULL));
        assert_false(protects_in_part);
        assert_outcome(run, ISOLET_OUTCOME_OK, "");
    }
    wasm_byte_vec_delete(&wasm);
    isolet_engine_free(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_scan_that_works_the_engine_uses_cow_and_says_so),
        cmocka_unit_test(a_scan_that_stops_early_is_continued),
        cmocka_unit_test(a_scan_that_fails_later_loses_no_page),
        cmocka_unit_test(stats_and_description_follow_a_scan_that_comes_and_goes),
        cmocka_unit_test(a_slot_that_is_used_for_long_stays_isolated_sparse_or_not),
        cmocka_unit_test(memory_that_grew_in_part_does_not_reach_the_next_run),
        cmocka_unit_test(nor_does_that_of_a_compiled_program),
        cmocka_unit_test(verifying_notices_a_page_that_was_missed),
        cmocka_unit_test(grown_memory_is_out_of_reach_and_then_zero_in_every_mode),
    };
    assert_works(puppet_make("", ""));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
