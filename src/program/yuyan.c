/* How a Yuyan program calls a primitive of the host. Its values are garbage-collected objects, which only
 * WebAssembly can copy quickly, so it imports from a small module of ours, the bridge (bridge.wat), and the
 * bridge imports the host_ functions below.
 *
 * For one call, the bridge sends the name, calls `lookup`, sends the arguments that the primitive reads, and
 * calls `invoke`. It sends a value by `value`, and then its bytes by `put`, through its own memory, the
 * window. It fetches the result in the same way, by `next` and `get`. */
#include "program/yuyan.h"

#include "base/base.h"
#include "os/lacking.h"
#include "program/javascript.h"
#include "wasm/code.h"

#include <inttypes.h>
#include <stdio.h>

/* ---- What primitives use ---- */

void yuyan_init(struct yuyan *yuyan)
{
    yuyan->args = yuyan->error = yuyan->returned = yuyan->name.storage = yuyan->scratch =
        BUFFER(YUYAN_BYTES_MAX);
    for (size_t i = 0; i < YUYAN_ARGUMENTS_MAX; i++)
        yuyan->arguments[i].storage = BUFFER(YUYAN_BYTES_MAX);
    flat_init(&yuyan->files);
}

void yuyan_clear(struct yuyan *yuyan)
{
    struct buffer *buffers[] = {&yuyan->args, &yuyan->error, &yuyan->returned, &yuyan->name.storage,
                                &yuyan->scratch};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_clear(buffers[i]);
    for (size_t i = 0; i < YUYAN_ARGUMENTS_MAX; i++)
        buffer_clear(&yuyan->arguments[i].storage);
    flat_clear(&yuyan->files);
}

void yuyan_fail(struct yuyan *yuyan, const char *message, isolet_bytes detail)
{
    if (yuyan->execution.isolate.aborted)
        return;
    buffer_put_bytes(&yuyan->error, bytes_from(message));
    buffer_put_bytes(&yuyan->error, detail);
    isolate_abort(&yuyan->execution.isolate);
}

bool yuyan_check(struct yuyan *yuyan, const struct buffer *buffer)
{
    if (buffer->status == ISOLET_E_NOMEM)
        yuyan->status = fail_nomem();
    if (buffer->status)
        yuyan_fail(yuyan, YUYAN_TOO_LARGE, LITERAL(""));
    return !buffer->status;
}

bool yuyan_admit_output(struct yuyan *yuyan, size_t size)
{
    struct output *output = &yuyan->execution.run.output;
    if (size > output->room)
        yuyan_fail(yuyan, "输出超过 64 KB", LITERAL(""));
    if (yuyan->execution.isolate.aborted)
        return false;
    output->room -= size;
    return true;
}

static void add_returned(struct yuyan *yuyan, struct returned_value value)
{
    buffer_put(&yuyan->returned, &value, sizeof value);
}

void return_integer(struct yuyan *yuyan, int64_t integer)
{
    add_returned(yuyan, (struct returned_value){.kind = VALUE_INTEGER, .integer = integer});
}

void return_float(struct yuyan *yuyan, double real)
{
    add_returned(yuyan, (struct returned_value){.kind = VALUE_FLOAT, .real = real});
}

void return_bytes(struct yuyan *yuyan, isolet_bytes bytes)
{
    add_returned(yuyan, (struct returned_value){.kind = VALUE_BYTES, .size = bytes.size, .data = bytes.data});
}

void return_scratch(struct yuyan *yuyan)
{
    return_bytes(yuyan, buffer_bytes(&yuyan->scratch));
}

void return_tuple(struct yuyan *yuyan, size_t size)
{
    add_returned(yuyan, (struct returned_value){.kind = VALUE_TUPLE, .size = size});
}

/* ---- The host's side of the bridge ---- */

__asm__(".pushsection " READ_ONLY_SECTION "\n"
        "bridge_source: .incbin \"program/bridge.wat\"\n"
        ".byte 0\n"
        ".popsection");
extern const char bridge_source[] __asm__("bridge_source") __attribute__((visibility("hidden")));

static int32_t host_too_deep(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    yuyan_fail(yuyan_of(isolate), "宿主数据嵌套过深", LITERAL(""));
    return 0;
}

static int32_t host_too_large(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    yuyan_fail(yuyan_of(isolate), YUYAN_TOO_LARGE, LITERAL(""));
    return 0;
}

static int32_t host_value(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct yuyan *yuyan = yuyan_of(isolate);
    bool is_raw = yuyan->primitive && yuyan->primitive->parameters[yuyan->argument_count] == 'B';
    struct primitive_argument *argument =
        yuyan->primitive ? &yuyan->arguments[yuyan->argument_count++] : &yuyan->name;
    argument->kind = (enum value_kind)arguments[0].i32;
    argument->integer = arguments[1].i64;
    yuyan->incoming = argument;
    buffer_truncate(&argument->storage, 0);
    if (argument->kind != VALUE_BYTES)
        return 0;
    if (!is_raw && argument->integer > YUYAN_TEXT_MAX)
        return host_too_large(isolate, NULL);
    /* Room for all of it at once, and no more, since a file may keep it. */
    buffer_extend(&argument->storage, (size_t)argument->integer);
    if (yuyan_check(yuyan, &argument->storage))
        buffer_truncate(&argument->storage, 0);
    return 0;
}

static int32_t host_put(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    uint32_t size = (uint32_t)arguments[0].i32;
    buffer_put(&yuyan_of(isolate)->incoming->storage, isolate_read(isolate, 0, size), size);
    return 0;
}

/* Lends an argument's bytes, as a decoder of text gives them if `as_text`. */
static bool lend_argument(struct yuyan *yuyan, struct primitive_argument *argument, bool as_text)
{
    struct buffer *storage = &argument->storage;
    if (as_text && !utf8_is_valid(buffer_bytes(storage))) {
        struct buffer repaired = BUFFER(storage->ceiling);
        buffer_put_lossy(&repaired, buffer_bytes(storage));
        buffer_clear(storage);
        *storage = repaired;
    }
    char *end = buffer_extend(storage, 0);
    if (end)
        *end = '\0';
    argument->bytes = as_text ? js_without_bom(buffer_bytes(storage)) : buffer_bytes(storage);
    return yuyan_check(yuyan, storage);
}

static bool lend_name(struct yuyan *yuyan)
{
    if (yuyan->name.kind == VALUE_INTEGER)
        buffer_printf(&yuyan->name.storage, "%" PRId64, yuyan->name.integer);
    return lend_argument(yuyan, &yuyan->name, true);
}

static int32_t host_lookup(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    struct yuyan *yuyan = yuyan_of(isolate);
    yuyan->argument_count = 0;
    yuyan->primitive = lend_name(yuyan) ? primitive_find(yuyan->name.bytes) : NULL;
    if (yuyan->primitive)
        return (int32_t)strlen(yuyan->primitive->parameters);
    yuyan_fail(yuyan, "浏览器暂不支持此原语：", yuyan->name.bytes);
    return 0;
}

static bool convert_argument(struct yuyan *yuyan, struct primitive_argument *argument, char letter)
{
    if (letter == 'F' && argument->kind == VALUE_INTEGER) {
        argument->real = (double)argument->integer;
        return true;
    }
    if (letter == 'F' || letter == 'I')
        return argument->kind == (letter == 'F' ? VALUE_FLOAT : VALUE_INTEGER);
    return argument->kind == VALUE_BYTES && lend_argument(yuyan, argument, letter == 'T');
}

static int32_t host_invoke(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    struct yuyan *yuyan = yuyan_of(isolate);
    const struct primitive *primitive = yuyan->primitive;
    yuyan->primitive = NULL;
    for (size_t i = 0; primitive->parameters[i]; i++) {
        if (i < yuyan->argument_count &&
            convert_argument(yuyan, &yuyan->arguments[i], primitive->parameters[i]))
            continue;
        char message[64];
        (void)snprintf(message, sizeof message, "第 %zu 个参数缺失或类型不符：", i + 1);
        yuyan_fail(yuyan, message, primitive->name);
        return 0;
    }
    buffer_truncate(&yuyan->scratch, 0);
    buffer_truncate(&yuyan->returned, 0);
    yuyan->returned_sent = 0;
    primitive->function(yuyan, yuyan->arguments);
    yuyan_check(yuyan, &yuyan->scratch);
    yuyan_check(yuyan, &yuyan->returned);
    return 0;
}

static int32_t host_next(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    struct yuyan *yuyan = yuyan_of(isolate);
    if (yuyan->returned_sent == yuyan->returned.size / sizeof(struct returned_value))
        return VALUE_UNIT;
    const struct returned_value *value =
        (const struct returned_value *)yuyan->returned.data + yuyan->returned_sent++;
    isolate_write(isolate, 0, &value->integer, sizeof value->integer);
    if (value->kind == VALUE_BYTES)
        yuyan->outgoing = (struct reader){{value->data, value->size}, false};
    return (int32_t)value->kind;
}

static int32_t host_get(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    isolet_bytes part = reader_take(&yuyan_of(isolate)->outgoing, (uint32_t)arguments[0].i32);
    isolate_write(isolate, 0, part.data, part.size);
    return 0;
}

static int32_t host_uncaught(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    struct yuyan *yuyan = yuyan_of(isolate);
    if (lend_name(yuyan))
        yuyan_fail(yuyan, "未捕捉的豫言异常：\n", yuyan->name.bytes);
    return 0;
}

static int32_t host_check(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    struct yuyan *yuyan = yuyan_of(isolate);
    if (time_now() - yuyan->instantiated >= YUYAN_WALL_SECONDS * SECOND)
        yuyan_fail(yuyan, YUYAN_TOO_LATE, LITERAL(""));
    return 0;
}

static isolet_status link_host(wasm_engine_t *engine, const wasmtime_module_t *module,
                               wasmtime_instance_pre_t **out)
{
    static const struct import imports[] = {
        {"value", "iI:", host_value, false},     {"put", "i:", host_put, false},
        {"lookup", ":i", host_lookup, false},    {"invoke", ":", host_invoke, false},
        {"next", ":i", host_next, false},        {"get", "i:", host_get, false},
        {"too_deep", ":", host_too_deep, false}, {"too_large", ":", host_too_large, false},
        {"uncaught", ":", host_uncaught, false}, {"check", ":", host_check, false},
    };
    wasmtime_linker_t *linker = wasmtime_linker_new(engine);
    isolet_status status = imports_define(linker, "host", imports, COUNT_OF(imports));
    if (status == ISOLET_OK)
        status = check_wasmtime(wasmtime_linker_instantiate_pre(linker, module, out), ISOLET_E_SYSTEM,
                                "cannot link the bridge");
    wasmtime_linker_delete(linker);
    return status;
}

isolet_status bridge_compile(wasm_engine_t *engine, wasmtime_instance_pre_t **out)
{
    wasm_byte_vec_t binary;
    wasmtime_module_t *module = NULL;
    TRY(check_wasmtime(wasmtime_wat2wasm(bridge_source, strlen(bridge_source), &binary), ISOLET_E_SYSTEM,
                       "cannot assemble the bridge"));
    wasmtime_error_t *error = wasmtime_module_new(engine, (const uint8_t *)binary.data, binary.size, &module);
    wasm_byte_vec_delete(&binary);
    TRY(check_wasmtime(error, ISOLET_E_SYSTEM, "cannot compile the bridge"));
    isolet_status status = link_host(engine, module, out);
    wasmtime_module_delete(module);
    return status;
}
