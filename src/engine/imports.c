/* Turns rows of `struct import` into Wasmtime host functions. */
#include "base/error.h"
#include "engine/isolate.h"
#include "wasm/code.h"

static wasm_trap_t *invoke(const struct import *import, struct isolate *isolate, wasmtime_caller_t *caller,
                           const wasmtime_val_raw_t *arguments, int32_t *result)
{
    isolate->caller = caller;
    *result = import->function(isolate, arguments);
    isolate->caller = NULL;
    if (!isolate->aborted)
        return NULL;
    isolate->blocked = false;
    return wasmtime_trap_new_code(WASMTIME_TRAP_CODE_INTERRUPT);
}

static wasm_trap_t *call_direct(void *import, wasmtime_caller_t *caller, wasmtime_val_raw_t *values,
                                size_t count)
{
    int32_t result = 0;
    wasm_trap_t *trap = invoke(import, isolate_current(), caller, values, &result);
    if (count)
        values[0].i32 = result;
    return trap;
}

static bool is_awake(void *context)
{
    struct isolate *isolate = context;
    bool yields = isolate->yielding;
    isolate->yielding = false;
    return !isolate->blocked && !yields;
}

static void call_blocking(void *import, wasmtime_caller_t *caller, const wasmtime_val_t *arguments,
                          size_t count, wasmtime_val_t *results, size_t result_count, wasm_trap_t **trap,
                          wasmtime_async_continuation_t *continuation)
{
    struct isolate *isolate = isolate_current();
    wasmtime_val_raw_t raw[ISOLATE_ARGUMENTS_MAX];
    for (size_t i = 0; i < count; i++)
        raw[i].i64 = arguments[i].kind == WASMTIME_I64 ? arguments[i].of.i64 : (uint32_t)arguments[i].of.i32;
    int32_t result = 0;
    *trap = invoke(import, isolate, caller, raw, &result);
    if (result_count)
        results[0] = (wasmtime_val_t){.kind = WASMTIME_I32, .of.i32 = result};
    isolate->blocked_result = result_count && isolate->blocked ? results : NULL;
    *continuation = (wasmtime_async_continuation_t){.callback = is_awake, .env = isolate};
}

static wasm_valtype_vec_t value_types(const char *letters, size_t count)
{
    wasm_valtype_vec_t types;
    wasm_valtype_vec_new_uninitialized(&types, count);
    for (size_t i = 0; i < count; i++)
        types.data[i] = wasm_valtype_new(letters[i] == 'I' ? WASM_I64 : WASM_I32);
    return types;
}

static isolet_status define(wasmtime_linker_t *linker, const char *module, const struct import *import)
{
    size_t count = strcspn(import->type, ":");
    const char *result = import->type + count + 1;
    wasm_valtype_vec_t parameters = value_types(import->type, count);
    wasm_valtype_vec_t results = value_types(result, strlen(result));
    wasm_functype_t *type = wasm_functype_new(&parameters, &results);
    const char *name = import->name;
    wasmtime_error_t *error =
        import->blocks
            ? wasmtime_linker_define_async_func(linker, module, strlen(module), name, strlen(name), type,
                                                call_blocking, (void *)import, NULL)
            : wasmtime_linker_define_func_unchecked(linker, module, strlen(module), name, strlen(name), type,
                                                    call_direct, (void *)import, NULL);
    wasm_functype_delete(type);
    return check_wasmtime(error, ISOLET_E_SYSTEM, name);
}

isolet_status imports_define(wasmtime_linker_t *linker, const char *module, const struct import *imports,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(define(linker, module, &imports[i]));
    return ISOLET_OK;
}
