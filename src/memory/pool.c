/* Lends instances of the Python guest to runs. An instance is a Wasmtime instance over a slot. When a run
 * gives one back, the pool restores its slot to the image at once and keeps it on a list, so that the next
 * run can start without any set-up. */
#include "memory/pool.h"

#include "base/base.h"
#include "engine/runtime.h"
#include "engine/signals.h"
#include "memory/exceptions.h"
#include "memory/memo.h"
#include "os/home.h"
#include "os/os.h"
#include "wasm/code.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    IDLE_KEPT = 32,
    SURPLUS_PAGES_MAX = 256,
    TRIM_SECONDS = 2,
    CACHE_PER_MEMO = 4,
    /* Freeing more growth than this would delay the end of a run past the time that limits promise. */
    SLOW_TO_FREE = 32 << 20,
};

/* ---- The blueprint ----
 * Wasmtime makes no memory or stack of its own for the guest: it asks for them here, and gets the slot's. */

static struct slot *slot_of(struct isolate *isolate)
{
    return &((struct instance *)isolate)->slot;
}

static struct guest_memory memory_of(struct isolate *isolate)
{
    return (struct guest_memory){slot_of(isolate)->base, slot_of(isolate)->size};
}

static const struct isolate_host host = {.memory = memory_of};

static uint8_t *get_slot_memory(void *slot, size_t *size, size_t *capacity)
{
    *size = ((struct slot *)slot)->size;
    *capacity = SLOT_RESERVATION;
    return ((struct slot *)slot)->base;
}

/* The guest sees an error as a failed memory.grow. */
static wasmtime_error_t *grow_slot_memory(void *slot, size_t size)
{
    isolate_current()->contacts++;
    return slot_grow(slot, size) ? NULL : wasmtime_error_new("the memory limit is reached");
}

/* The polls' memory claims a whole Wasm page, but they read only its first byte, which is the flag. */
static uint8_t *get_flag(void *flag, size_t *size, size_t *capacity)
{
    *size = WASM_PAGE;
    *capacity = SLOT_RESERVATION;
    return flag;
}

static int32_t yield_at_tick(struct isolate *isolate, const wasmtime_val_raw_t *unused)
{
    (void)unused;
    atomic_store_explicit(((struct instance *)isolate)->ticked, 0, memory_order_relaxed);
    isolate_yield(isolate);
    isolate->contacts--; /* the guest's own code never sees a tick */
    return 0;
}

static wasmtime_error_t *lend_memory(void *unused, const wasm_memorytype_t *type, size_t minimum,
                                     size_t maximum, size_t reserved, size_t guard,
                                     wasmtime_linear_memory_t *out)
{
    (void)unused;
    struct instance *instance = (struct instance *)isolate_current();
    struct slot *slot = &instance->slot;
    /* The heap of exceptions is the only memory that starts empty. */
    if (minimum == 0 && module_has_exceptions(slot->image->module))
        return exceptions_new_heap(reserved, guard, out);
    if (instance->memories++) {
        /* The second memory is the polls'. No instruction grows it. */
        *out = (wasmtime_linear_memory_t){
            .env = (void *)instance->ticked, .get_memory = get_flag, .grow_memory = grow_slot_memory};
        return NULL;
    }
    if (wasmtime_memorytype_is64(type) || minimum > slot->size || maximum < slot->size ||
        reserved > SLOT_RESERVATION || guard > SLOT_GUARD)
        return wasmtime_error_new("the module's memory does not match the image");
    *out = (wasmtime_linear_memory_t){
        .env = slot, .get_memory = get_slot_memory, .grow_memory = grow_slot_memory};
    return NULL;
}

static uint8_t *get_slot_stack(void *slot, size_t *size)
{
    return slot_stack(slot, size);
}

static wasmtime_error_t *lend_stack(void *unused, size_t size, bool zeroed, wasmtime_stack_memory_t *out)
{
    (void)unused, (void)size, (void)zeroed;
    *out = (wasmtime_stack_memory_t){.env = slot_of(isolate_current()), .get_stack_memory = get_slot_stack};
    return NULL;
}

static isolet_status link_imports(struct blueprint *blueprint, const struct import_module *const *modules)
{
    wasmtime_linker_t *linker = wasmtime_linker_new(blueprint->engine);
    static const struct import clock = {"tick", ":", yield_at_tick, true};
    isolet_status status = imports_define(linker, "clock", &clock, 1);
    for (; *modules && status == ISOLET_OK; modules++)
        status = imports_define(linker, (*modules)->name, (*modules)->imports, (*modules)->count);
    if (status == ISOLET_OK)
        status = check_wasmtime(wasmtime_linker_instantiate_pre(linker, blueprint->module, &blueprint->pre),
                                ISOLET_E_IMAGE, "cannot link the guest");
    wasmtime_linker_delete(linker);
    return status;
}

static isolet_status blueprint_init(struct blueprint *blueprint, const struct image *image,
                                    const isolet_engine_options *options, const char *code)
{
    wasm_config_t *config = runtime_config(SLOT_WASM_STACK);
    code_configure(config, image->module);
    wasmtime_config_memory_reservation_set(config, SLOT_RESERVATION);
    wasmtime_config_memory_guard_size_set(config, SLOT_GUARD);
    wasmtime_config_memory_may_move_set(config, false);
    wasmtime_config_memory_init_cow_set(config, false);
    wasmtime_config_host_memory_creator_set(config, &(wasmtime_memory_creator_t){.new_memory = lend_memory});
    wasmtime_config_host_stack_creator_set(config, &(wasmtime_stack_creator_t){.new_stack = lend_stack});
    blueprint->engine = signals_new_engine(config);
    if (code)
        return check_wasmtime(wasmtime_module_deserialize_file(blueprint->engine, code, &blueprint->module),
                              ISOLET_E_SYSTEM, "a worker cannot load the guest's code");
    return code_load(blueprint->engine, image->module, &image->module_digest, options, blueprint->code_path,
                     &blueprint->module);
}

static void blueprint_clear(struct blueprint *blueprint)
{
    if (blueprint->pre)
        wasmtime_instance_pre_delete(blueprint->pre);
    if (blueprint->module)
        wasmtime_module_delete(blueprint->module);
    if (blueprint->engine)
        wasm_engine_delete(blueprint->engine);
}

/* ---- Instances ---- */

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
    [EXPORT_SUMMARIZE] = {"summarize", 0, 1},
    [EXPORT_PREPARE] = {"prepare", 2, 0},
};

static bool has_export(const wasmtime_module_t *module, enum guest_export export)
{
    wasm_exporttype_vec_t types;
    bool found = false;
    wasmtime_module_exports(module, &types);
    for (size_t i = 0; i < types.size; i++) {
        const wasm_name_t *name = wasm_exporttype_name(types.data[i]);
        found |= bytes_equal((isolet_bytes){name->data, name->size}, bytes_from(exports[export].name));
    }
    wasm_exporttype_vec_delete(&types);
    return found;
}

static isolet_status instantiate(struct instance *instance, const struct blueprint *blueprint)
{
    struct isolate *isolate = &instance->isolate;
    isolate_instantiate(isolate, blueprint->pre);
    enum isolate_state state = isolate_poll(isolate);
    if (state != ISOLATE_RETURNED) {
        struct buffer cause = TRUSTED_BUFFER;
        if (state == ISOLATE_TRAPPED)
            isolate_describe_trap(isolate, &cause);
        bool is_starved = bytes_start_with(buffer_bytes(&cause), LITERAL("out of memory"));
        error_set("cannot instantiate the guest%s: %.*s", is_starved ? " (see vm.max_map_count)" : "",
                  (int)cause.size, buffer_bytes(&cause).data);
        buffer_clear(&cause);
        return is_starved ? ISOLET_E_NOMEM : ISOLET_E_IMAGE;
    }
    for (size_t i = 0; i < EXPORT_COUNT; i++)
        if (!isolate_export(isolate, exports[i].name, &instance->exports[i]) && i < EXPORT_SUMMARIZE)
            return fail(ISOLET_E_IMAGE, "the guest does not export the function '%s'", exports[i].name);
    return ISOLET_OK;
}

/* Instantiates over the slot as it is, unless that is done already. No guest code runs. */
static isolet_status instance_start(struct instance *instance, const struct blueprint *blueprint)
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

static void instance_free(struct instance *instance)
{
    isolate_close(&instance->isolate);
    slot_close(&instance->slot);
    if (instance->ticked)
        runtime_flag_free(instance->ticked);
    free(instance);
}

void instance_call(struct instance *instance, enum guest_export export, uint32_t a, uint32_t b)
{
    instance->calling = export;
    instance->is_image = false;
    isolate_call(&instance->isolate, instance->exports[export], exports[export].parameters, a, b,
                 exports[export].results);
}

/* Whether every call has returned, which leaves the stack pointer where the image has it. */
static bool instance_is_at_rest(const struct instance *instance)
{
    const struct isolate *isolate = &instance->isolate;
    return !isolate->future && !isolate->trap && !isolate->error && !isolate->aborted;
}

/* ---- Idle instances ----
 * A pool keeps IDLE_KEPT for good. Runs that wait together come in waves, and a new slot costs ten runs, so
 * it also keeps a *surplus* of small ones. While any pool has that, a thread frees what goes unused. */

static struct pool *crowded; /* this and the next are under LOCK_POOLS */
static pid_t trimming;       /* the process that has the thread */

static void free_instances(struct instance *list)
{
    for (struct instance *next = NULL; list; list = next) {
        next = list->next_idle;
        instance_free(list);
    }
}

static struct pool **place_among_crowded(const struct pool *pool)
{
    struct pool **link = &crowded;
    while (*link && *link != pool)
        link = &(*link)->next_crowded;
    return link;
}

static void leave_crowded(struct pool *pool)
{
    struct pool **link = place_among_crowded(pool);
    if (*link)
        *link = pool->next_crowded;
}

/* Moves those that were not needed since last time to the front of `doomed`. */
static void trim(struct pool *pool, struct instance **doomed)
{
    size_t needed = pool->idle_count - pool->idle_least;
    size_t kept = size_min(pool->idle_count, needed > IDLE_KEPT ? needed : IDLE_KEPT);
    struct instance **link = &pool->idle;
    for (size_t i = 0; i < kept; i++)
        link = &(*link)->next_idle;
    for (struct instance *instance = NULL; (instance = *link); *doomed = instance) {
        *link = instance->next_idle;
        instance->next_idle = *doomed;
    }
    pool->idle_least = pool->idle_count = kept;
    if (kept <= IDLE_KEPT)
        leave_crowded(pool);
}

static void *trim_while_crowded(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        struct instance *doomed = NULL;
        sleep(TRIM_SECONDS);
        lock_take(LOCK_POOLS);
        for (struct pool *pool = crowded; pool; pool = pool->next_crowded)
            trim(pool, &doomed);
        goes_on = crowded != NULL;
        trimming = goes_on ? trimming : 0;
        lock_release(LOCK_POOLS);
        free_instances(doomed);
    }
    return unused;
}

static bool allow_surplus(struct pool *pool)
{
    pid_t process = getpid();
    if (trimming != process && !runtime_spawn(trim_while_crowded, NULL))
        return false;
    trimming = process;
    struct pool **link = place_among_crowded(pool);
    if (!*link)
        pool->next_crowded = NULL;
    *link = pool;
    return true;
}

/* Prefers a recent instance that this core used last, whose pages are still in its caches. */
static struct instance *take_idle(struct pool *pool)
{
    int core = os_current_core();
    lock_take(LOCK_POOLS);
    struct instance **link = &pool->idle;
    for (size_t i = 0; *link && (*link)->core != core && i < IDLE_KEPT; i++)
        link = &(*link)->next_idle;
    link = *link && (*link)->core == core ? link : &pool->idle;
    struct instance *instance = *link;
    if (instance) {
        *link = instance->next_idle;
        pool->idle_least = size_min(pool->idle_least, --pool->idle_count);
    }
    lock_release(LOCK_POOLS);
    return instance;
}

static bool put_idle(struct pool *pool, struct instance *instance)
{
    instance->core = os_current_core();
    lock_take(LOCK_POOLS);
    bool has_room =
        pool->idle_count < IDLE_KEPT || (instance->slot.kept <= SURPLUS_PAGES_MAX && allow_surplus(pool));
    if (has_room) {
        instance->next_idle = pool->idle;
        pool->idle = instance;
        pool->idle_count++;
    }
    lock_release(LOCK_POOLS);
    return has_room;
}

/* ---- Opening a pool ---- */

static isolet_status find_image(const char *image, char path[PATH_MAX])
{
    if (image && strchr(image, '/'))
        return snprintf(path, PATH_MAX, "%s", image) < PATH_MAX
                   ? ISOLET_OK
                   : fail(ISOLET_E_ARGUMENT, "the image's path is too long");
    char name[NAME_MAX];
    (void)snprintf(name, sizeof name, "%.200s.image", image ? image : "default");
    TRY(home_path(name, path));
    if (access(path, F_OK) != 0)
        return fail(ISOLET_E_IMAGE, "no image named '%s' is installed: there is no %s",
                    image ? image : "default", path);
    return ISOLET_OK;
}

static void write_descriptions(struct pool *pool)
{
    pool->info = (isolet_engine_info){.image_path = pool->path,
                                      .image_id = pool->id,
                                      .python_version = pool->image.python_version,
                                      .wasmtime_version = WASMTIME_RELEASE,
                                      .restore = pool->restore,
                                      .initial_memory = pool->image.memory_size,
                                      .isolation = ISOLET_ISOLATION_THREAD};
    pool->fallback_info = pool->info;
    pool->fallback_info.restore = ISOLET_RESTORE_COW;
    pool->fallback_info.restore_reason =
        "reset needs the PAGEMAP_SCAN of Linux 6.7, which is missing or refused here";
}

static isolet_status open_pool(struct pool *pool, const isolet_engine_options *options,
                               const struct image *image, const char *code)
{
    if (image)
        pool->image = *image;
    else
        TRY(find_image(options->image, pool->path) ?: image_open(&pool->image, pool->path));
    TRY(image_prepare_view(&pool->image));
    TRY(blueprint_init(&pool->blueprint, &pool->image, options, code));
    TRY(link_imports(&pool->blueprint, pool->modules));
    (void)snprintf(pool->id, sizeof pool->id, "%016" PRIx64, pool->image.file.checksum);
    pool->is_first_release = !has_export(pool->blueprint.module, EXPORT_SUMMARIZE);
    pool->prepares = has_export(pool->blueprint.module, EXPORT_PREPARE);
    pool->verify = options->verify;
    pool->restore = options->restore;
    pool->lacks_scan = pool->restore == ISOLET_RESTORE_RESET && !os_scan_works();
    write_descriptions(pool);
    pool->memo = memo_new(options->program_cache / CACHE_PER_MEMO);
    return pool->memo ? ISOLET_OK : fail_nomem();
}

static const struct lender here;

isolet_status pool_new(const isolet_engine_options *options, const struct import_module *const *modules,
                       const struct image *image, const char *code, struct pool **out)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return fail_nomem();
    pool->lender = &here;
    pool->modules = modules;
    isolet_status status = open_pool(pool, options, image, code);
    if (status == ISOLET_OK)
        *out = pool;
    else
        pool_free(pool);
    return status;
}

static void *free_on_thread(void *instance)
{
    instance_free(instance);
    return NULL;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    lock_take(LOCK_POOLS);
    leave_crowded(pool);
    lock_release(LOCK_POOLS);
    free_instances(pool->idle);
    memo_free(pool->memo);
    blueprint_clear(&pool->blueprint);
    image_close(&pool->image);
    free(pool);
}

isolet_restore pool_restore(const struct pool *pool)
{
    bool falls_back = pool->restore == ISOLET_RESTORE_RESET &&
                      (pool->lacks_scan || (!pool->workers && os_scan_was_refused()));
    return falls_back ? ISOLET_RESTORE_COW : pool->restore;
}

const isolet_engine_info *pool_describe(const struct pool *pool)
{
    if (pool->restore == ISOLET_RESTORE_RESET)
        os_scan_try();
    return pool_restore(pool) == pool->restore ? &pool->info : &pool->fallback_info;
}

enum slot_content pool_content(const struct pool *pool)
{
    if (pool->restore == ISOLET_RESTORE_COLD)
        return SLOT_BLANK;
    return pool->restore == ISOLET_RESTORE_COPY ? SLOT_COPIED : SLOT_MAPPED;
}

/* ---- Lending instances ---- */

static isolet_status prepare_instance(struct pool *pool, struct instance *instance, enum slot_content content,
                                      isolet_bytes pages, uint64_t memory_limit)
{
    struct slot *slot = &instance->slot;
    if (!slot->base) {
        TRY(slot_open(slot, &pool->image, content));
        if (pool->verify && content != SLOT_BLANK)
            TRY(slot_verify(slot));
    }
    slot->limit = memory_limit;
    slot->was_refused = false;
    instance->memo = pool->memo;
    instance->is_image = content == SLOT_MAPPED && !pages.size;
    if (pages.size) {
        TRY(slot_load(slot, pages));
        if (slot->size != pool->image.memory_size)
            isolate_close(&instance->isolate);
    }
    return instance_start(instance, &pool->blueprint);
}

static isolet_status pool_acquire(struct pool *pool, enum slot_content content, isolet_bytes pages,
                                  uint64_t memory_limit, struct instance **out)
{
    struct instance *instance = content == SLOT_MAPPED ? take_idle(pool) : NULL;
    if (!instance)
        instance = calloc(1, sizeof *instance);
    if (!instance)
        return fail_nomem();
    isolet_status status = prepare_instance(pool, instance, content, pages, memory_limit);
    if (status != ISOLET_OK) {
        instance_free(instance);
        return status;
    }
    pool->in_use++;
    *out = instance;
    return ISOLET_OK;
}

/* An instance remembers its memory's size and its stack pointer, so it is kept only if both are the image's.
 */
static isolet_status pool_release(struct pool *pool, struct instance *instance)
{
    struct slot *slot = &instance->slot;
    bool resets = pool->restore == ISOLET_RESTORE_RESET && !pool->lacks_scan;
    pool->in_use--;
    buffer_release(&slot->parked);
    buffer_clear(&instance->delivery.request);
    if (pool_restore(pool) != ISOLET_RESTORE_RESET || !instance_is_at_rest(instance) ||
        slot->size != pool->image.memory_size)
        isolate_close(&instance->isolate);
    if (!pool->verify && slot->size > pool->image.memory_size + SLOW_TO_FREE &&
        runtime_spawn(free_on_thread, instance))
        return ISOLET_OK;
    bool restored = slot->content == SLOT_MAPPED && (resets ? slot_reset(slot) : slot_drop(slot));
    isolet_status status = restored && pool->verify ? slot_verify(slot) : ISOLET_OK;
    if (!restored || status != ISOLET_OK || !put_idle(pool, instance))
        instance_free(instance);
    return status;
}

static void instance_park(struct instance *instance)
{
    slot_park(&instance->slot);
}

static isolet_status instance_save(struct instance *instance, struct buffer *out)
{
    slot_save(&instance->slot, out);
    return ISOLET_OK;
}

static const char *instance_loss(struct instance *instance, bool asks)
{
    (void)instance, (void)asks;
    return NULL;
}

static const struct lender here = {pool_acquire,   pool_release,  instance_call, delivery_begin,
                                   delivery_go_on, instance_park, instance_save, instance_loss};
