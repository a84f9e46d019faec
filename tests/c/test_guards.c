/* What lies around a guest's memory, as the kernel lists it in /proc/self/maps. */
#include "memory/pool.h"
#include "program/execution.h"
#include "puppet.h"
#include "run/run.h"

#include <stdio.h>
#include <stdlib.h>

/* A heap starts a little short of where a memory would. */
enum { LEAST_GUARD = 31 << 20 };

/* Counts the mappings that touch the range, and the bytes of it that they make inaccessible. */
static size_t mappings_in(const uint8_t *from, const uint8_t *to, size_t *closed)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t count = 0;
    assert_non_null(maps);
    *closed = 0;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        char *rest = NULL;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);
        start = start > (uintptr_t)from ? start : (uintptr_t)from;
        end = end < (uintptr_t)to ? end : (uintptr_t)to;
        count += start < end;
        *closed += start < end && strncmp(rest, " ---", 4) == 0 ? end - start : 0;
    }
    free(line);
    assert_ok(fclose(maps));
    return count;
}

static void assert_closed(const uint8_t *from, const uint8_t *to)
{
    size_t closed = 0;
    mappings_in(from, to, &closed);
    assert_int_equal(closed, to - from);
}

static void assert_guarded(const uint8_t *base, size_t size)
{
    assert_closed(base - LEAST_GUARD, base);
    assert_closed(base + size, base + SLOT_RESERVATION + LEAST_GUARD);
}

/* Several, since one slot's stack may lie right below the next slot. */
static void the_python_guest_has_a_guard_on_each_side_and_few_mappings(void **state)
{
    isolet_engine *engine = puppet_engine(ISOLET_RESTORE_COW, false);
    struct slot slots[6];
    (void)state;
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        assert_works(slot_open(&slots[i], &engine->pool->image, i % 3));
    for (struct slot *slot = slots; slot < slots + COUNT_OF(slots); slot++) {
        size_t closed = 0;
        size_t stack_size = 0;
        assert_guarded(slot->base, slot->size);
        assert_true(slot_grow(slot, slot->size + (1 << 20)));
        assert_guarded(slot->base, slot->size);
        assert_in_range(mappings_in(slot->base - SLOT_GUARD, slot_stack(slot, &stack_size), &closed), 4, 6);
    }
    for (struct slot *slot = slots; slot < slots + COUNT_OF(slots); slot++) {
        size_t closed = 0;
        const uint8_t *base = slot->base;
        slot_close(slot);
        mappings_in(base - SLOT_GUARD, base + SLOT_RESERVATION + SLOT_GUARD, &closed);
        assert_int_equal(closed, 0);
    }
    isolet_engine_free(engine);
}

static void so_have_a_compiled_programs_memories_and_heap(void **state)
{
    static const char text[] = "(module (type $box (struct)) (memory (export \"memory\") 1) (memory 2)"
                               " (func (export \"_start\") (drop (struct.new $box)) (loop (br 0))))";
    isolet_engine *engine = puppet_engine(ISOLET_RESTORE_COW, false);
    isolet_wasm_options options = ISOLET_WASM_OPTIONS_INIT;
    isolet_run *run = NULL;
    wasm_byte_vec_t wasm;
    (void)state;
    assert_null(wasmtime_wat2wasm(text, strlen(text), &wasm));
    options.module = (isolet_bytes){wasm.data, wasm.size};
    assert_works(isolet_wasm_start(engine, &options, &run));
    const struct arenas *arenas = &((struct execution *)run)->arenas;
    for (isolet_event event; arenas->count < 3;) {
        assert_works(isolet_run_next(run, &event));
        assert_int_not_equal(event.type, ISOLET_EVENT_DONE);
        isolet_run_sleep(run, event.type == ISOLET_EVENT_WAIT ? event.timeout : 0);
    }
    for (size_t i = 0; i < arenas->count; i++) {
        const struct guest_memory *open = (const void *)arenas->all[i]; /* its first member */
        assert_guarded(open->base, open->size);
    }
    isolet_run_free(run);
    wasm_byte_vec_delete(&wasm);
    isolet_engine_free(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_python_guest_has_a_guard_on_each_side_and_few_mappings),
        cmocka_unit_test(so_have_a_compiled_programs_memories_and_heap),
    };
    assert_works(puppet_make("", ""));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
