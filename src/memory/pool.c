#include "memory/pool.h"

#include "base/error.h"
#include "base/lock.h"
#include "engine/runtime.h"
#include "os/home.h"
#include "os/os.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    IDLE_MAX = 32,
    /* Freeing more growth than this would delay the end of a run past the time that limits promise. */
    SLOW_TO_FREE = 32 << 20,
};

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

static void describe(struct pool *pool)
{
    pool->info = (isolet_engine_info){.image_path = pool->path,
                                      .image_id = pool->id,
                                      .python_version = pool->image.python_version,
                                      .wasmtime_version = WASMTIME_RELEASE,
                                      .restore = pool->restore,
                                      .initial_memory = pool->image.memory_size};
    pool->fallback_info = pool->info;
    pool->fallback_info.restore = ISOLET_RESTORE_COW;
    pool->fallback_info.restore_reason =
        "reset needs the PAGEMAP_SCAN of Linux 6.7, which is missing or refused here";
}

static isolet_status open_pool(struct pool *pool, const isolet_engine_options *options,
                               define_imports_fn define)
{
    if (sysconf(_SC_PAGESIZE) != PAGE)
        return fail(ISOLET_E_SYSTEM, "Isolet needs a kernel with pages of 4 KiB");
    TRY(find_image(options->image, pool->path));
    TRY(image_open(&pool->image, pool->path));
    TRY(blueprint_init(&pool->blueprint, &pool->image, options, define));
    (void)snprintf(pool->id, sizeof pool->id, "%016" PRIx64, pool->image.file.checksum);
    pool->verify = options->verify;
    pool->restore = options->restore;
    pool->lacks_scan = pool->restore == ISOLET_RESTORE_RESET && !os_scan_works();
    describe(pool);
    return ISOLET_OK;
}

isolet_status pool_new(const isolet_engine_options *options, define_imports_fn define, struct pool **out)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return fail_nomem();
    isolet_status status = open_pool(pool, options, define);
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
    while (pool->idle) {
        struct instance *instance = pool->idle;
        pool->idle = instance->next_idle;
        instance_free(instance);
    }
    blueprint_clear(&pool->blueprint);
    image_close(&pool->image);
    free(pool);
}

isolet_restore pool_restore(const struct pool *pool)
{
    bool falls_back = pool->restore == ISOLET_RESTORE_RESET && (pool->lacks_scan || os_scan_was_refused());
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

/* The latest that this core has used, whose pages are still in its caches; else the latest. */
static struct instance *take_idle(struct pool *pool)
{
    int core = os_current_core();
    lock_take(LOCK_POOLS);
    struct instance **link = &pool->idle;
    while (*link && (*link)->core != core)
        link = &(*link)->next_idle;
    link = *link ? link : &pool->idle;
    struct instance *instance = *link;
    if (instance) {
        *link = instance->next_idle;
        pool->idle_count--;
    }
    lock_release(LOCK_POOLS);
    return instance;
}

static bool put_idle(struct pool *pool, struct instance *instance)
{
    instance->core = os_current_core();
    lock_take(LOCK_POOLS);
    bool has_room = pool->idle_count < IDLE_MAX;
    if (has_room) {
        instance->next_idle = pool->idle;
        pool->idle = instance;
        pool->idle_count++;
    }
    lock_release(LOCK_POOLS);
    return has_room;
}

static isolet_status prepare(struct pool *pool, struct instance *instance, enum slot_content content,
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
    if (pages.size) {
        TRY(slot_load(slot, pages));
        if (slot->size != pool->image.memory_size)
            isolate_close(&instance->isolate);
    }
    return instance_start(instance, &pool->blueprint);
}

isolet_status pool_acquire(struct pool *pool, enum slot_content content, isolet_bytes pages,
                           uint64_t memory_limit, struct instance **out)
{
    struct instance *instance = content == SLOT_MAPPED ? take_idle(pool) : NULL;
    if (!instance)
        instance = calloc(1, sizeof *instance);
    if (!instance)
        return fail_nomem();
    isolet_status status = prepare(pool, instance, content, pages, memory_limit);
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
isolet_status pool_release(struct pool *pool, struct instance *instance)
{
    struct slot *slot = &instance->slot;
    bool resets = pool->restore == ISOLET_RESTORE_RESET && !pool->lacks_scan;
    pool->in_use--;
    buffer_release(&slot->parked);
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
