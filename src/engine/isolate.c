#include "engine/isolate.h"

/* Not initial-exec: all of the library's thread-local storage would then be static, and too much for dlopen.
 */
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

static void end_call(struct isolate *isolate)
{
    if (isolate->future)
        wasmtime_call_future_delete(isolate->future);
    isolate->future = NULL;
}

void isolate_close(struct isolate *isolate)
{
    if (!isolate->store)
        return;
    end_call(isolate);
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
    current = isolate;
    bool over = !isolate->future || wasmtime_call_future_poll(isolate->future);
    current = NULL;
    if (!over)
        return isolate->blocked ? ISOLATE_BLOCKED : ISOLATE_INTERRUPTED;
    end_call(isolate);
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
