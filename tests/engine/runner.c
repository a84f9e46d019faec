/* Runs modules in one of Isolet's configurations of Wasmtime, for the spec tests and the fuzzer.
 *
 *     engine-runner python | python-exceptions | programs
 *
 * Each line of stdin is a command of the table at the end, and gets one line in answer: "ok" and any values,
 * or "failed" and why. Names and modules are in hexadecimal. For `programs`, a module is the native code that
 * isolet-compile made of it. A value is its type, a colon, and its bits in hexadecimal or a word. */
#include "engine/runtime.h"
#include "memory/arena.h"
#include "memory/slot.h"
#include "program/compiler.h"
#include "wasm/code.h"
#include "wasm/walk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SLOTS = 4096, /* for modules, and for instances */
    VALUES_MAX = 1024,
    FUEL = 1000,
    ROUNDS = 3,
    INTERRUPTIONS = 20, /* of each call */
    DEPTH = 3,          /* to which objects are shown */
    WIDTH = 8,
};

static bool is_programs;
static wasm_engine_t *engine;
static wasmtime_store_t *store;
static wasmtime_context_t *context;
static wasmtime_linker_t *linker;
static wasmtime_module_t *modules[SLOTS];
static wasmtime_instance_t instances[SLOTS];
static struct arenas arenas;
static uint64_t host_calls; /* a checksum of their arguments */
static unsigned interruptions;
static uint64_t random_state;

/* Memories come from Isolet's arenas, which ask whose they are. Linked with --wrap. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
struct isolate *__wrap_isolate_current(void)
{
    static struct isolate isolate = {.owner = &arenas};
    arenas.count = 0; /* a script has more memories than a program may */
    return &isolate;
}

/* ---- Reading and answering ---- */

static char *next_word(void)
{
    return strtok(NULL, " \n");
}

static size_t next_slot(void)
{
    return strtoul(next_word(), NULL, 10) % SLOTS;
}

/* Decodes in place. An odd character at the end is left out, so that "-" is the empty name. */
static isolet_bytes from_hex(char *text)
{
    size_t size = strlen(text) / 2;
    for (size_t i = 0; i < 2 * size; i++) {
        int digit = text[i] <= '9' ? text[i] - '0' : text[i] - 'a' + 10;
        text[i / 2] = (char)(i % 2 ? text[i / 2] << 4 | digit : digit);
    }
    return (isolet_bytes){text, size};
}

/* Prints the verdict. Of a message it keeps the last line, which has the cause and no address. */
static bool succeeded(wasmtime_error_t *error, wasm_trap_t *trap)
{
    if (!error && !trap) {
        printf("ok");
        return true;
    }
    wasm_name_t message;
    if (error) {
        wasmtime_error_message(error, &message);
        wasmtime_error_delete(error);
    } else {
        wasm_trap_message(trap, &message);
        wasm_trap_delete(trap);
    }
    size_t end = message.size;
    while (end && (message.data[end - 1] == '\n' || !message.data[end - 1]))
        end--;
    const char *line = memrchr(message.data, '\n', end);
    line = line ? line + 1 : message.data;
    printf("failed %.*s", (int)(message.data + end - line), line);
    wasm_byte_vec_delete(&message);
    wasmtime_exnref_t exception;
    if (wasmtime_context_has_exception(context) && wasmtime_context_take_exception(context, &exception))
        wasmtime_exnref_unroot(&exception);
    return false;
}

/* Whether there was no error, where one is an answer too. */
static bool worked(wasmtime_error_t *error)
{
    if (error)
        wasmtime_error_delete(error);
    return !error;
}

static void require(wasmtime_error_t *error)
{
    if (check_wasmtime(error, ISOLET_E_SYSTEM, "engine-runner") == ISOLET_OK)
        return;
    (void)fprintf(stderr, "%s\n", error_last());
    abort();
}

/* ---- Values ---- */

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [WASMTIME_I32] = {"i32", 4},       [WASMTIME_I64] = {"i64", 8},
    [WASMTIME_F32] = {"f32", 4},       [WASMTIME_F64] = {"f64", 8},
    [WASMTIME_V128] = {"v128", 16},    [WASMTIME_FUNCREF] = {"funcref", 0},
    [WASMTIME_ANYREF] = {"anyref", 0}, [WASMTIME_EXTERNREF] = {"externref", 0},
    [WASMTIME_EXNREF] = {"exnref", 0},
};

static void print_value(wasmtime_val_t *value, unsigned depth);

/* A host's reference holds its number plus one, since NULL means that it is not the host's. */
static void print_host_reference(const wasmtime_externref_t *reference)
{
    uintptr_t number = (uintptr_t)wasmtime_externref_data(context, reference);
    if (number)
        printf("%" PRIuPTR, number - 1);
    else
        printf("internal");
}

// NOLINTNEXTLINE(misc-no-recursion): to DEPTH
static void print_object(const wasmtime_anyref_t *object, unsigned depth)
{
    uint32_t number = 0;
    wasmtime_val_t member;
    wasmtime_structref_t fields;
    wasmtime_arrayref_t elements;
    if (wasmtime_anyref_i31_get_u(context, object, &number)) {
        printf("i31:%" PRIu32, number);
    } else if (wasmtime_anyref_as_struct(context, object, &fields)) {
        printf("struct");
        for (size_t i = 0; depth && worked(wasmtime_structref_field(context, &fields, i, &member)); i++)
            print_value(&member, depth - 1);
        wasmtime_structref_unroot(&fields);
    } else if (wasmtime_anyref_as_array(context, object, &elements)) {
        require(wasmtime_arrayref_len(context, &elements, &number));
        printf("array:%" PRIu32, number);
        for (uint32_t i = 0; depth && i < number && i < WIDTH; i++) {
            require(wasmtime_arrayref_get(context, &elements, i, &member));
            print_value(&member, depth - 1);
        }
        wasmtime_arrayref_unroot(&elements);
    } else {
        wasmtime_externref_t outside;
        wasmtime_externref_from_raw(context, wasmtime_anyref_to_raw(context, object), &outside);
        print_host_reference(&outside);
        wasmtime_externref_unroot(&outside);
    }
}

/* Takes the value. An object is followed by what it holds, to `depth` levels. */
// NOLINTNEXTLINE(misc-no-recursion): to DEPTH
static void print_value(wasmtime_val_t *value, unsigned depth)
{
    printf(" %s:", types[value->kind].name);
    if (types[value->kind].size) {
        char hex[2 * sizeof value->of.v128 + 1];
        hex_encode(hex, value->of.v128, types[value->kind].size);
        printf("%s", hex);
    } else if (value->of.anyref.store_id == 0) { /* every kind of reference starts with it */
        printf("null");
    } else if (value->kind == WASMTIME_EXTERNREF) {
        print_host_reference(&value->of.externref);
    } else if (value->kind == WASMTIME_ANYREF) {
        print_object(&value->of.anyref, depth);
    } else {
        printf("some");
    }
    wasmtime_val_unroot(value);
}

static wasmtime_val_t read_value(char *word)
{
    wasmtime_val_t value = {0};
    const char *type = strsep(&word, ":");
    while (strcmp(types[value.kind].name, type) != 0)
        value.kind++;
    memset(&value.of, 0, sizeof value.of);
    if (types[value.kind].size) {
        memcpy(value.of.v128, from_hex(word).data, types[value.kind].size);
    } else if (strcmp(word, "null") != 0) {
        wasmtime_externref_t host;
        if (!wasmtime_externref_new(context, (void *)(strtoul(word, NULL, 10) + 1), NULL, &host))
            abort();
        if (value.kind == WASMTIME_EXTERNREF)
            wasmtime_externref_clone(&host, &value.of.externref);
        else
            wasmtime_anyref_from_raw(context, wasmtime_externref_to_raw(context, &host), &value.of.anyref);
        wasmtime_externref_unroot(&host);
    }
    return value;
}

static uint64_t random_bits(void)
{
    random_state = checksum_of((isolet_bytes){(const char *)&random_state, sizeof random_state}, 0);
    return random_state;
}

/* Integers are mostly small, so that they serve as addresses and indexes. References are null. */
static wasmtime_val_t random_value(const wasm_valtype_t *wanted)
{
    wasmtime_valtype_t type;
    wasmtime_valtype_new(wanted, &type);
    wasmtime_val_t value = {.kind = type.kind};
    memset(&value.of, 0, sizeof value.of);
    if (type.kind != WASMTIME_VALTYPE_KIND_REF) {
        static const uint64_t masks[] = {1, 0xf, 0xffff, UINT64_MAX};
        uint64_t mask = type.kind <= WASMTIME_I64 ? masks[random_bits() % COUNT_OF(masks)] : UINT64_MAX;
        uint64_t bits[] = {random_bits() & mask, random_bits()};
        memcpy(value.of.v128, bits, sizeof bits);
    } else {
        wasmtime_heaptype_kind_t heap = type.reftype.heaptype.kind;
        value.kind = heap <= WASMTIME_HEAPTYPE_KIND_NOEXTERN ? WASMTIME_EXTERNREF
                     : heap <= WASMTIME_HEAPTYPE_KIND_NOFUNC ? WASMTIME_FUNCREF
                     : heap < WASMTIME_HEAPTYPE_KIND_EXN     ? WASMTIME_ANYREF
                                                             : WASMTIME_EXNREF;
    }
    wasmtime_valtype_delete(&type);
    return value;
}

/* ---- The host ---- */

static wasm_trap_t *on_print(void *unused, wasmtime_caller_t *caller, const wasmtime_val_t *arguments,
                             size_t count, wasmtime_val_t *results, size_t result_count)
{
    (void)unused, (void)caller, (void)results, (void)result_count;
    host_calls++;
    for (const wasmtime_val_t *each = arguments; each < arguments + count; each++)
        host_calls = checksum_of((isolet_bytes){(const char *)&each->of, types[each->kind].size}, host_calls);
    return NULL;
}

/* The first checks of the epoch in each call come here, and move every object. That shows a check that is
 * missing, and a reference that the compiler has lost track of. */
static wasmtime_error_t *on_epoch(wasmtime_context_t *interrupted, void *unused, uint64_t *delta,
                                  wasmtime_update_deadline_kind_t *kind)
{
    (void)unused;
    *delta = ++interruptions >= INTERRUPTIONS;
    *kind = WASMTIME_UPDATE_DEADLINE_CONTINUE;
    return wasmtime_context_gc(interrupted);
}

/* The functions of the module "spectest". They are the host's, so that no call enters another instance. */
static void define_prints(void)
{
    static const struct {
        const char *name;
        size_t count;
        wasm_valkind_t kinds[2];
    } prints[] = {
        {"print", 0, {0}},
        {"print_i32", 1, {WASM_I32}},
        {"print_i64", 1, {WASM_I64}},
        {"print_f32", 1, {WASM_F32}},
        {"print_f64", 1, {WASM_F64}},
        {"print_i32_f32", 2, {WASM_I32, WASM_F32}},
        {"print_f64_f64", 2, {WASM_F64, WASM_F64}},
    };
    for (size_t i = 0; i < COUNT_OF(prints); i++) {
        wasm_valtype_vec_t parameters;
        wasm_valtype_vec_new_uninitialized(&parameters, prints[i].count);
        for (size_t j = 0; j < parameters.size; j++)
            parameters.data[j] = wasm_valtype_new(prints[i].kinds[j]);
        wasm_functype_t *type = wasm_functype_new(&parameters, &(wasm_valtype_vec_t){0});
        require(wasmtime_linker_define_func(linker, "spectest", strlen("spectest"), prints[i].name,
                                            strlen(prints[i].name), type, on_print, NULL, NULL));
        wasm_functype_delete(type);
    }
}

/* ---- Commands ---- */

/* Forgets every instance. */
static void new_store(void)
{
    if (store) {
        wasmtime_linker_delete(linker);
        wasmtime_store_delete(store);
    }
    arenas = (struct arenas){.limit = UINT64_C(64) << 30};
    host_calls = 0;
    store = wasmtime_store_new(engine, NULL, NULL);
    context = wasmtime_store_context(store);
    wasmtime_store_epoch_deadline_callback(store, on_epoch, NULL, NULL);
    linker = wasmtime_linker_new(engine);
    wasmtime_linker_allow_shadowing(linker, true);
    define_prints();
    printf("ok");
}

/* SLOT MODULE */
static void load(void)
{
    wasmtime_module_t **module = &modules[next_slot()];
    isolet_bytes bytes = from_hex(next_word());
    if (*module)
        wasmtime_module_delete(*module);
    *module = NULL;
    const uint8_t *data = (const uint8_t *)bytes.data;
    succeeded(is_programs ? wasmtime_module_deserialize(engine, data, bytes.size, module)
                          : wasmtime_module_new(engine, data, bytes.size, module),
              NULL);
}

/* SLOT MODULE-SLOT */
static void instantiate(void)
{
    wasmtime_instance_t *instance = &instances[next_slot()];
    wasm_trap_t *trap = NULL;
    wasmtime_error_t *error =
        wasmtime_linker_instantiate(linker, context, modules[next_slot()], instance, &trap);
    succeeded(error, trap);
}

/* SLOT NAME: lets later modules import from the instance. */
static void publish(void)
{
    const wasmtime_instance_t *instance = &instances[next_slot()];
    isolet_bytes name = from_hex(next_word());
    succeeded(wasmtime_linker_define_instance(linker, context, name.data, name.size, instance), NULL);
}

/* Takes the arguments. */
static void call(const wasmtime_func_t *function, wasmtime_val_t *arguments, size_t count, unsigned depth)
{
    static wasmtime_val_t results[VALUES_MAX];
    wasm_functype_t *type = wasmtime_func_type(context, function);
    size_t result_count = wasm_functype_results(type)->size;
    wasm_functype_delete(type);
    interruptions = 0;
    wasmtime_context_set_epoch_deadline(context, 0);
    wasm_trap_t *trap = NULL;
    wasmtime_error_t *error =
        wasmtime_func_call(context, function, arguments, count, results, result_count, &trap);
    if (succeeded(error, trap))
        for (size_t i = 0; i < result_count; i++)
            print_value(&results[i], depth);
    for (size_t i = 0; i < count; i++)
        wasmtime_val_unroot(&arguments[i]);
}

/* SLOT NAME VALUE...: calls a function, or reads a global. */
static void use_export(void)
{
    static wasmtime_val_t values[VALUES_MAX];
    const wasmtime_instance_t *instance = &instances[next_slot()];
    isolet_bytes name = from_hex(next_word());
    size_t count = 0;
    for (char *word = next_word(); word; word = next_word())
        values[count++] = read_value(word);
    wasmtime_extern_t item;
    if (!wasmtime_instance_export_get(context, instance, name.data, name.size, &item)) {
        printf("failed to find the export");
    } else if (item.kind == WASMTIME_EXTERN_FUNC) {
        call(&item.of.func, values, count, 0);
    } else {
        printf("ok");
        wasmtime_global_get(context, &item.of.global, values);
        print_value(values, 0);
    }
}

static bool nth_export(const wasmtime_instance_t *instance, size_t index, wasmtime_extern_t *out)
{
    char *name = NULL;
    size_t size = 0;
    return wasmtime_instance_export_nth(context, instance, index, &name, &size, out);
}

static void print_state(const wasmtime_instance_t *instance)
{
    printf("; state host:%" PRIx64 " interruptions:%u", host_calls, interruptions);
    wasmtime_extern_t item;
    wasmtime_val_t value;
    for (size_t i = 0; nth_export(instance, i, &item); i++) {
        if (item.kind == WASMTIME_EXTERN_GLOBAL) {
            wasmtime_global_get(context, &item.of.global, &value);
            print_value(&value, DEPTH);
        } else if (item.kind == WASMTIME_EXTERN_MEMORY) {
            isolet_bytes all = {(const char *)wasmtime_memory_data(context, &item.of.memory),
                                wasmtime_memory_data_size(context, &item.of.memory)};
            printf(" memory:%zu:%" PRIx64, all.size, checksum_of(all, 0));
        } else if (item.kind == WASMTIME_EXTERN_TABLE) {
            printf(" table:%" PRIu64, wasmtime_table_size(context, &item.of.table));
            for (size_t j = 0; j < WIDTH && wasmtime_table_get(context, &item.of.table, j, &value); j++)
                print_value(&value, 1);
        }
    }
}

/* A load from the wrong address would mostly find the same zero as one from the right address. */
static void fill_memory(const wasmtime_memory_t *memory)
{
    uint8_t *data = wasmtime_memory_data(context, memory);
    uint64_t state = random_bits();
    for (size_t i = 0, size = wasmtime_memory_data_size(context, memory); i < size; i += sizeof state) {
        state = state * 6364136223846793005 + 1442695040888963407;
        memcpy(data + i, &state, sizeof state);
    }
}

static void call_at_random(const wasmtime_func_t *function)
{
    static wasmtime_val_t arguments[VALUES_MAX];
    wasm_functype_t *type = wasmtime_func_type(context, function);
    const wasm_valtype_vec_t *parameters = wasm_functype_params(type);
    for (size_t i = 0; i < parameters->size; i++)
        arguments[i] = random_value(parameters->data[i]);
    printf("; ");
    call(function, arguments, parameters->size, DEPTH);
    wasm_functype_delete(type);
}

/* SLOT SEED: calls each function of a fuzzer's module a few times, and shows all state after each call. */
static void exercise(void)
{
    const wasmtime_instance_t *instance = &instances[next_slot()];
    random_state = strtoull(next_word(), NULL, 10);
    wasmtime_extern_t fuel;
    wasmtime_extern_t item;
    if (!wasmtime_instance_export_get(context, instance, "(fuel)", strlen("(fuel)"), &fuel))
        abort();
    printf("ok");
    print_state(instance);
    for (size_t i = 0; nth_export(instance, i, &item); i++)
        if (item.kind == WASMTIME_EXTERN_MEMORY)
            fill_memory(&item.of.memory);
    for (unsigned round = 0; round < ROUNDS; round++)
        for (size_t i = 0; nth_export(instance, i, &item); i++) {
            if (item.kind != WASMTIME_EXTERN_FUNC)
                continue;
            require(wasmtime_global_set(context, &fuel.of.global,
                                        &(wasmtime_val_t){WASMTIME_I32, {.i32 = FUEL}}));
            call_at_random(&item.of.func);
            print_state(instance);
        }
}

static const struct {
    const char *name;
    void (*run)(void);
} commands[] = {
    {"store", new_store}, {"load", load},      {"instantiate", instantiate},
    {"publish", publish}, {"use", use_export}, {"exercise", exercise},
};

static void *serve(void *unused)
{
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        const char *name = strtok(line, " \n");
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            if (strcmp(name, commands[i].name) == 0)
                commands[i].run();
        printf("\n");
        (void)fflush(stdout);
    }
    free(line);
    return unused;
}

/* The guest's memory is a slot, which needs an image. An arena has the same reservation and guards. */
static wasm_config_t *python_config(bool has_exceptions)
{
    wasm_config_t *config = runtime_config(SLOT_WASM_STACK);
    code_configure(config, has_exceptions ? LITERAL("\0asm\1\0\0\0\15\1\0") : WASM_HEADER);
    arena_configure(config);
    return config;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    is_programs = strcmp(argv[1], "programs") == 0;
    wasm_config_t *config =
        is_programs ? compiler_config() : python_config(strcmp(argv[1], "python-exceptions") == 0);
    wasmtime_config_parallel_compilation_set(config, false);
    engine = wasm_engine_new_with_config(config);
    /* Calls run on this thread's stack, and not on a fiber. */
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, runtime_fiber_size(SLOT_WASM_STACK));
    return pthread_create(&thread, &attributes, serve, NULL) || pthread_join(thread, NULL);
}
