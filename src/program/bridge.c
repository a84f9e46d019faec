/* The host's side of bridge.wat. A call comes as its name, `lookup`, the arguments that the primitive reads,
 * and `invoke`. Each value is announced by `value`, and its bytes follow through the window. */
#include "program/bridge.h"

#include "base/error.h"
#include "base/time.h"
#include "base/utf8.h"
#include "program/text.h"
#include "program/yuyan.h"
#include "wasm/code.h"

#include <inttypes.h>
#include <stdio.h>

__asm__(".pushsection .rodata\n"
        "bridge_source: .incbin \"program/bridge.wat\"\n"
        ".byte 0\n"
        ".popsection");
extern const char bridge_source[] __attribute__((visibility("hidden")));

static int32_t too_deep(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    yuyan_fail(yuyan_of(isolate), "宿主数据嵌套过深", LITERAL(""));
    return 0;
}

static int32_t too_large(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    yuyan_fail(yuyan_of(isolate), YUYAN_TOO_LARGE, LITERAL(""));
    return 0;
}

static int32_t value(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    struct yuyan *yuyan = yuyan_of(isolate);
    bool is_raw = yuyan->primitive && yuyan->primitive->parameters[yuyan->argument_count] == 'B';
    struct argument *argument = yuyan->primitive ? &yuyan->arguments[yuyan->argument_count++] : &yuyan->name;
    argument->kind = (enum value_kind)arguments[0].i32;
    argument->integer = arguments[1].i64;
    yuyan->incoming = argument;
    buffer_truncate(&argument->storage, 0);
    if (argument->kind != VALUE_BYTES)
        return 0;
    if (!is_raw && argument->integer > YUYAN_TEXT_MAX)
        return too_large(isolate, NULL);
    /* Room for all of it at once, and no more, since a file may keep it. */
    buffer_extend(&argument->storage, (size_t)argument->integer);
    if (yuyan_check(yuyan, &argument->storage))
        buffer_truncate(&argument->storage, 0);
    return 0;
}

static int32_t put(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    uint32_t size = (uint32_t)arguments[0].i32;
    buffer_put(&yuyan_of(isolate)->incoming->storage, isolate_span(isolate, 0, size), size);
    return 0;
}

/* Lends an argument's bytes, as a decoder of text gives them if `as_text`. */
static bool lend(struct yuyan *yuyan, struct argument *argument, bool as_text)
{
    struct buffer *storage = &argument->storage;
    if (as_text && !utf8_is_valid(buffer_bytes(storage))) {
        struct buffer repaired = BUFFER(storage->ceiling);
        utf8_put_lossy(&repaired, buffer_bytes(storage));
        buffer_clear(storage);
        *storage = repaired;
    }
    char *end = buffer_extend(storage, 0);
    if (end)
        *end = '\0';
    argument->bytes = as_text ? text_without_bom(buffer_bytes(storage)) : buffer_bytes(storage);
    return yuyan_check(yuyan, storage);
}

static bool lend_name(struct yuyan *yuyan)
{
    if (yuyan->name.kind == VALUE_INTEGER)
        buffer_printf(&yuyan->name.storage, "%" PRId64, yuyan->name.integer);
    return lend(yuyan, &yuyan->name, true);
}

static int32_t lookup(struct isolate *isolate, const wasmtime_val_raw_t *unused)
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

static bool convert(struct yuyan *yuyan, struct argument *argument, char letter)
{
    if (letter == 'F' && argument->kind == VALUE_INTEGER) {
        argument->real = (double)argument->integer;
        return true;
    }
    if (letter == 'F' || letter == 'I')
        return argument->kind == (letter == 'F' ? VALUE_FLOAT : VALUE_INTEGER);
    return argument->kind == VALUE_BYTES && lend(yuyan, argument, letter == 'T');
}

static int32_t invoke(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    struct yuyan *yuyan = yuyan_of(isolate);
    const struct primitive *primitive = yuyan->primitive;
    yuyan->primitive = NULL;
    for (size_t i = 0; primitive->parameters[i]; i++) {
        if (i < yuyan->argument_count && convert(yuyan, &yuyan->arguments[i], primitive->parameters[i]))
            continue;
        char message[64];
        (void)snprintf(message, sizeof message, "第 %zu 个参数缺失或类型不符：", i + 1);
        yuyan_fail(yuyan, message, primitive->name);
        return 0;
    }
    buffer_truncate(&yuyan->scratch, 0);
    buffer_truncate(&yuyan->replies, 0);
    yuyan->replies_sent = 0;
    primitive->function(yuyan, yuyan->arguments);
    yuyan_check(yuyan, &yuyan->scratch);
    yuyan_check(yuyan, &yuyan->replies);
    return 0;
}

static int32_t next(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    struct yuyan *yuyan = yuyan_of(isolate);
    if (yuyan->replies_sent == yuyan->replies.size / sizeof(struct reply))
        return VALUE_UNIT;
    const struct reply *reply = (const struct reply *)yuyan->replies.data + yuyan->replies_sent++;
    memcpy(isolate_span(isolate, 0, sizeof reply->integer), &reply->integer, sizeof reply->integer);
    if (reply->kind == VALUE_BYTES)
        yuyan->outgoing = (struct reader){{reply->data, reply->size}, false};
    return (int32_t)reply->kind;
}

static int32_t get(struct isolate *isolate, const wasmtime_val_raw_t *arguments)
{
    isolet_bytes part = reader_take(&yuyan_of(isolate)->outgoing, (uint32_t)arguments[0].i32);
    memcpy(isolate_span(isolate, 0, part.size), part.data, part.size);
    return 0;
}

static int32_t uncaught(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    struct yuyan *yuyan = yuyan_of(isolate);
    if (lend_name(yuyan))
        yuyan_fail(yuyan, "未捕捉的豫言异常：\n", yuyan->name.bytes);
    return 0;
}

static int32_t check(struct isolate *isolate, const wasmtime_val_raw_t *unused)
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
        {"value", "iI:", value, false},     {"put", "i:", put, false},
        {"lookup", ":i", lookup, false},    {"invoke", ":", invoke, false},
        {"next", ":i", next, false},        {"get", "i:", get, false},
        {"too_deep", ":", too_deep, false}, {"too_large", ":", too_large, false},
        {"uncaught", ":", uncaught, false}, {"check", ":", check, false},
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

wasmtime_linker_t *bridge_link(struct isolate *isolate, wasm_engine_t *engine)
{
    static const struct {
        const char *module, *name;
    } offers[] = {{"yuyan:gc-host/v1", "call"}, {"yuyan:browser/v1", "check"}, {"yuyan:browser/v1", "fail"}};
    wasmtime_linker_t *linker = wasmtime_linker_new(engine);
    for (size_t i = 0; i < COUNT_OF(offers); i++) {
        wasmtime_extern_t item = {.kind = WASMTIME_EXTERN_FUNC};
        /* Whatever failed here would show as an unknown import. */
        if (isolate_export(isolate, offers[i].name, &item.of.func))
            (void)check_wasmtime(wasmtime_linker_define(linker, isolate->context, offers[i].module,
                                                        strlen(offers[i].module), offers[i].name,
                                                        strlen(offers[i].name), &item),
                                 ISOLET_E_SYSTEM, offers[i].name);
    }
    return linker;
}
