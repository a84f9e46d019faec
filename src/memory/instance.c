#include "memory/instance.h"

#include "base/error.h"
#include "engine/runtime.h"
#include "engine/signals.h"
#include "wasm/code.h"

#include <stdlib.h>

static const struct {
    const char *name;
    uint8_t parameters, results;
} exports[EXPORT_COUNT] = {
    [EXPORT_INITIALIZE] = {"_initialize", 0, 0},
    [EXPORT_INIT] = {"init", 0, 1},
    [EXPORT_ALLOC] = {"alloc", 1, 1},
    [EXPORT_RELEASE] = {"release", 1, 0},
    [EXPORT_EXECUTE] = {"execute", 2, 1},
    [EXPORT_PREFIX_BEGIN] = {"prefix_begin", 2, 1},
    [EXPORT_PREFIX_FEED] = {"prefix_feed", 2, 1},
};

static struct slot *slot_of(struct isolate *isolate)
{
    return &((struct instance *)isolate)->slot;
}

static struct guest_memory memory_of(struct isolate *isolate)
{
    return (struct guest_memory){slot_of(isolate)->base, slot_of(isolate)->size};
}

static const struct isolate_host host = {.memory = memory_of};

static uint8_t *get_memory(void *slot, size_t *size, size_t *capacity)
{
    *size = ((struct slot *)slot)->size;
    *capacity = SLOT_RESERVATION;
    return ((struct slot *)slot)->base;
}

/* The guest sees an error as a failed memory.grow. */
static wasmtime_error_t *grow_memory(void *slot, size_t size)
{
    return slot_grow(slot, size) ? NULL : wasmtime_error_new("the memory limit is reached");
}

/* It is said to have a page, but polls read only its first byte. */
static uint8_t *get_flag(void *flag, size_t *size, size_t *capacity)
{
    *size = 1 << 16;
    *capacity = SLOT_RESERVATION;
    return flag;
}

static int32_t tick(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    atomic_store_explicit(((struct instance *)isolate)->ticked, 0, memory_order_relaxed);
    isolate_yield(isolate);
    return 0;
}

static wasmtime_error_t *new_memory(void *unused, const wasm_memorytype_t *type, size_t minimum,
                                    size_t maximum, size_t reserved, size_t guard,
                                    wasmtime_linear_memory_t *out)
{
    (void)unused;
    struct instance *instance = (struct instance *)isolate_current();
    struct slot *slot = &instance->slot;
    if (instance->memories++) {
        /* No instruction grows it. */
        *out = (wasmtime_linear_memory_t){
            .env = (void *)instance->ticked, .get_memory = get_flag, .grow_memory = grow_memory};
        return NULL;
    }
    if (wasmtime_memorytype_is64(type) || minimum > slot->size || maximum < slot->size ||
        reserved > SLOT_RESERVATION || guard > SLOT_GUARD)
        return wasmtime_error_new("the module's memory does not match the image");
    *out = (wasmtime_linear_memory_t){.env = slot, .get_memory = get_memory, .grow_memory = grow_memory};
    return NULL;
}

static uint8_t *get_stack(void *slot, size_t *size)
{
    return slot_stack(slot, size);
}

static wasmtime_error_t *new_stack(void *unused, size_t size, bool zeroed, wasmtime_stack_memory_t *out)
{
    (void)unused, (void)size, (void)zeroed;
    *out = (wasmtime_stack_memory_t){.env = slot_of(isolate_current()), .get_stack_memory = get_stack};
    return NULL;
}

static isolet_status link_imports(struct blueprint *blueprint, define_imports_fn define)
{
    wasmtime_linker_t *linker = wasmtime_linker_new(blueprint->engine);
    static const struct import clock = {"tick", ":", tick, true};
    isolet_status status = define(linker) ?: imports_define(linker, "clock", &clock, 1);
    if (status == ISOLET_OK)
        status = check_wasmtime(wasmtime_linker_instantiate_pre(linker, blueprint->module, &blueprint->pre),
                                ISOLET_E_IMAGE, "cannot link the guest");
    wasmtime_linker_delete(linker);
    return status;
}

isolet_status blueprint_init(struct blueprint *blueprint, const struct image *image,
                             const isolet_engine_options *options, define_imports_fn define)
{
    *blueprint = (struct blueprint){0};
    wasm_config_t *config = runtime_config(SLOT_WASM_STACK);
    code_configure(config);
    wasmtime_config_memory_reservation_set(config, SLOT_RESERVATION);
    wasmtime_config_memory_guard_size_set(config, SLOT_GUARD);
    wasmtime_config_memory_may_move_set(config, false);
    wasmtime_config_memory_init_cow_set(config, false);
    wasmtime_config_host_memory_creator_set(config, &(wasmtime_memory_creator_t){.new_memory = new_memory});
    wasmtime_config_host_stack_creator_set(config, &(wasmtime_stack_creator_t){.new_stack = new_stack});
    blueprint->engine = signals_new_engine(config);
    TRY(code_load(blueprint->engine, image->module, &image->module_digest, options, &blueprint->module));
    return link_imports(blueprint, define);
}

void blueprint_clear(struct blueprint *blueprint)
{
    if (blueprint->pre)
        wasmtime_instance_pre_delete(blueprint->pre);
    if (blueprint->module)
        wasmtime_module_delete(blueprint->module);
    if (blueprint->engine)
        wasm_engine_delete(blueprint->engine);
    *blueprint = (struct blueprint){0};
}

static isolet_status instantiate(struct instance *instance, const struct blueprint *blueprint)
{
    struct isolate *isolate = &instance->isolate;
    isolate_instantiate(isolate, blueprint->pre);
    enum isolate_state state = isolate_poll(isolate);
    if (state != ISOLATE_RETURNED) {
        struct buffer cause = BUFFER(SIZE_MAX);
        if (state == ISOLATE_TRAPPED)
            isolate_describe_trap(isolate, &cause);
        error_set("cannot instantiate the guest: %.*s", (int)cause.size, buffer_bytes(&cause).data);
        buffer_clear(&cause);
        return ISOLET_E_IMAGE;
    }
    for (size_t i = 0; i < EXPORT_COUNT; i++)
        if (!isolate_export(isolate, exports[i].name, &instance->exports[i]))
            return fail(ISOLET_E_IMAGE, "the guest does not export the function '%s'", exports[i].name);
    return ISOLET_OK;
}

isolet_status instance_start(struct instance *instance, const struct blueprint *blueprint)
{
    if (instance->isolate.store)
        return ISOLET_OK;
    instance->ticked = instance->ticked ?: runtime_flag_new();
    if (!instance->ticked)
        return fail(ISOLET_E_NOMEM, "too many isolates are alive");
    instance->memories = 0;
    instance->isolate.host = &host;
    isolate_open(&instance->isolate, blueprint->engine);
    isolet_status status = instantiate(instance, blueprint);
    if (status != ISOLET_OK)
        isolate_close(&instance->isolate);
    return status;
}

void instance_free(struct instance *instance)
{
    isolate_close(&instance->isolate);
    slot_close(&instance->slot);
    if (instance->ticked)
        runtime_flag_free(instance->ticked);
    free(instance);
}

void instance_call(struct instance *instance, enum guest_export export, uint32_t a, uint32_t b)
{
    isolate_call(&instance->isolate, instance->exports[export], exports[export].parameters, a, b,
                 exports[export].results);
}

bool instance_is_at_rest(const struct instance *instance)
{
    const struct isolate *isolate = &instance->isolate;
    return !isolate->future && !isolate->trap && !isolate->error && !isolate->aborted;
}
