/* Runs a guest's calls, and the host functions that it calls in turn. A call is one of Wasmtime's futures,
 * which has its own stack, the fiber. Polling the future runs the guest on this thread until the call ends
 * or is suspended, by a tick of the clock or by a host function that blocks. */
#include "engine/isolate.h"

#include "wasm/code.h"

/* ---- Calls into the guest ---- */

/* The faster initial-exec model would make all of the library's thread-local storage static, and dlopen has
 * too little room for that. */
static _Thread_local struct isolate *current;

struct isolate *isolate_current(void)
{
    return current;
}

void isolate_open(struct isolate *isolate, wasm_engine_t *engine)
{
    isolate->store = wasmtime_store_new(engine, isolate, NULL);
    isolate->context = wasmtime_store_context(isolate->store);
}

static void delete_future(struct isolate *isolate)
{
    if (isolate->future)
        wasmtime_call_future_delete(isolate->future);
    isolate->future = NULL;
}

void isolate_close(struct isolate *isolate)
{
    if (!isolate->store)
        return;
    delete_future(isolate);
    if (isolate->trap)
        wasm_trap_delete(isolate->trap);
    if (isolate->error)
        wasmtime_error_delete(isolate->error);
    wasmtime_store_delete(isolate->store);
    *isolate = (struct isolate){.host = isolate->host, .owner = isolate->owner, .wasi = isolate->wasi};
}

void isolate_instantiate(struct isolate *isolate, const wasmtime_instance_pre_t *pre)
{
    isolate->future = wasmtime_instance_pre_instantiate_async(pre, isolate->context, &isolate->instance,
                                                              &isolate->trap, &isolate->error);
}

void isolate_call(struct isolate *isolate, wasmtime_func_t function, size_t count, uint32_t a, uint32_t b,
                  size_t results)
{
    isolate->function = function;
    isolate->arguments[0] = (wasmtime_val_t){.kind = WASMTIME_I32, .of.i32 = (int32_t)a};
    isolate->arguments[1] = (wasmtime_val_t){.kind = WASMTIME_I32, .of.i32 = (int32_t)b};
    isolate->result = (wasmtime_val_t){.kind = WASMTIME_I32};
    isolate->future =
        wasmtime_func_call_async(isolate->context, &isolate->function, isolate->arguments, count,
                                 &isolate->result, results, &isolate->trap, &isolate->error);
}

enum isolate_state isolate_poll(struct isolate *isolate)
{
    if (isolate_is_remote(isolate))
        return isolate->host->poll(isolate);
    current = isolate;
    bool over = !isolate->future || wasmtime_call_future_poll(isolate->future);
    current = NULL;
    if (!over)
        return isolate->blocked ? ISOLATE_BLOCKED : ISOLATE_INTERRUPTED;
    delete_future(isolate);
    if (isolate->aborted)
        return ISOLATE_ABORTED;
    return isolate->trap || isolate->error ? ISOLATE_TRAPPED : ISOLATE_RETURNED;
}

bool isolate_export(struct isolate *isolate, const char *name, wasmtime_func_t *out)
{
    wasmtime_extern_t item;
    if (!wasmtime_instance_export_get(isolate->context, &isolate->instance, name, strlen(name), &item))
        return false;
    bool is_function = item.kind == WASMTIME_EXTERN_FUNC;
    if (is_function)
        *out = item.of.func;
    wasmtime_extern_delete(&item);
    return is_function;
}

/* Wasmtime puts the backtrace first and the root cause on the last line. */
void isolate_describe_trap(const struct isolate *isolate, struct buffer *out)
{
    if (isolate_is_remote(isolate)) {
        isolate->host->describe_trap(isolate, out);
        return;
    }
    wasm_message_t message;
    if (isolate->trap)
        wasm_trap_message(isolate->trap, &message);
    else
        wasmtime_error_message(isolate->error, &message);
    size_t end = message.size;
    while (end && (uint8_t)message.data[end - 1] <= ' ')
        end--;
    size_t start = end;
    while (start && message.data[start - 1] != '\n')
        start--;
    while (start < end && strchr(" 0123456789:", message.data[start]))
        start++;
    buffer_put(out, message.data + start, end - start);
    wasm_byte_vec_delete(&message);
}

/* ---- Guest memory ---- */

static bool is_inside(struct guest_memory memory, uint32_t pointer, uint64_t size)
{
    return size <= memory.size && pointer <= memory.size - size;
}

static uint8_t *local_span(struct isolate *isolate, uint32_t pointer, uint64_t size)
{
    struct guest_memory memory = isolate->host->memory(isolate);
    return memory.base && is_inside(memory, pointer, size) ? memory.base + pointer : NULL;
}

bool isolate_holds(struct isolate *isolate, uint32_t pointer, uint64_t size)
{
    return isolate_is_remote(isolate) ? is_inside(isolate->host->memory(isolate), pointer, size)
                                      : local_span(isolate, pointer, size) != NULL;
}

const void *isolate_read(struct isolate *isolate, uint32_t pointer, uint64_t size)
{
    if (!isolate_is_remote(isolate))
        return local_span(isolate, pointer, size);
    return isolate_holds(isolate, pointer, size) ? isolate->host->read(isolate, pointer, size) : NULL;
}

void *isolate_room(struct isolate *isolate, uint32_t pointer, uint64_t size)
{
    if (!isolate_is_remote(isolate))
        return local_span(isolate, pointer, size);
    return isolate_holds(isolate, pointer, size) ? isolate->host->room(isolate, size) : NULL;
}

bool isolate_write(struct isolate *isolate, uint32_t pointer, const void *data, uint64_t size)
{
    uint8_t *room = local_span(isolate, pointer, size);
    if (room && room != data)
        memcpy(room, data, size);
    if (room || !isolate_holds(isolate, pointer, size))
        return room;
    isolate->host->write(isolate, pointer, data, size);
    return true;
}

/* ---- Host functions ---- */

static wasm_trap_t *invoke_import(const struct import *import, struct isolate *isolate,
                                  wasmtime_caller_t *caller, const wasmtime_val_raw_t *arguments,
                                  int32_t *result)
{
    isolate->caller = caller;
    isolate->import = import;
    isolate->contacts++;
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
    wasm_trap_t *trap = invoke_import(import, isolate_current(), caller, values, &result);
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
    *trap = invoke_import(import, isolate, caller, raw, &result);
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

static isolet_status define_import(wasmtime_linker_t *linker, const char *module, const struct import *import)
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
        TRY(define_import(linker, module, &imports[i]));
    return ISOLET_OK;
}

void isolate_block(struct isolate *isolate)
{
    isolate->blocked = true;
}

void isolate_yield(struct isolate *isolate)
{
    isolate->yielding = true;
}

void isolate_wake(struct isolate *isolate, int32_t result)
{
    if (isolate->blocked_result)
        isolate->blocked_result->of.i32 = result;
    isolate->blocked_result = NULL;
    isolate->blocked = false;
}

void isolate_abort(struct isolate *isolate)
{
    isolate->aborted = true;
}
