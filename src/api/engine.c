/* The public engine, which is the Python guest's pool and the cache of compiled programs under one handle,
 * and the few public functions that need no engine. */
#include "base/base.h"
#include "memory/pool.h"
#include "os/os.h"
#include "program/cache.h"
#include "run/run.h"
#include "session/guest/spine.h"
#include "worker/remote.h"
#include "worker/workers.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Basics ---- */

const char *isolet_version(void)
{
    return ISOLET_VERSION;
}

const char *isolet_last_error(void)
{
    return error_last();
}

isolet_bytes isolet_text(const char *text)
{
    return bytes_from(text);
}

void isolet_buffer_free(isolet_buffer *buffer)
{
    if (buffer)
        buffer_release(buffer);
}

size_t isolet_cores(void)
{
    return os_cores();
}

/* ---- Engines ---- */

const char *isolet_restore_name(isolet_restore restore)
{
    static const char *const names[] = {"reset", "cow", "copy", "cold"};
    return (size_t)restore < COUNT_OF(names) ? names[restore] : NULL;
}

static bool has_science(const struct archive *archive)
{
    static const char *const path[] = {"usr",        "local",         "lib",
                                       "python3.13", "site-packages", "_isolet_science"};
    uint32_t entry = 0;
    for (size_t i = 0; i < COUNT_OF(path) && (entry || i == 0); i++)
        entry = archive_find(archive, entry, bytes_from(path[i]));
    return entry != 0;
}

static isolet_status open_archive(isolet_engine *engine)
{
    struct pool *pool = engine->pool;
    if (archive_open(&engine->archive, pool->image.archive) != ISOLET_OK)
        return fail(ISOLET_E_IMAGE, "cannot use the image %s: %s", pool->path, error_last());
    pool->archive = &engine->archive;
    pool->seeds_numpy = has_science(pool->archive);
    return ISOLET_OK;
}

const char *isolet_isolation_name(isolet_isolation isolation)
{
    static const char *const names[] = {"default", "thread", "process"};
    return (size_t)isolation < COUNT_OF(names) ? names[isolation] : NULL;
}

static isolet_status choose_isolation(uint64_t *isolation)
{
    const char *name = secure_getenv("ISOLET_ISOLATION");
    if (*isolation > ISOLET_ISOLATION_PROCESS)
        return fail(ISOLET_E_ARGUMENT, "there is no isolation %" PRIu64, *isolation);
    if (*isolation || !name || !*name || strcmp(name, "thread") == 0)
        return ISOLET_OK;
    *isolation = ISOLET_ISOLATION_PROCESS;
    return strcmp(name, "process") == 0
               ? ISOLET_OK
               : fail(ISOLET_E_ARGUMENT, "ISOLET_ISOLATION must be thread or process, not '%.50s'", name);
}

isolet_status isolet_engine_new(const isolet_engine_options *options, isolet_engine **out)
{
    isolet_engine_options chosen = ISOLET_ENGINE_OPTIONS_INIT;
    TRY(options_read(&chosen, options, "isolet_engine_options"));
    if (!isolet_restore_name(chosen.restore))
        return fail(ISOLET_E_ARGUMENT, "there is no restore mode %d", (int)chosen.restore);
    TRY(choose_isolation(&chosen.isolation));
    if (chosen.isolation == ISOLET_ISOLATION_PROCESS && !os_has_workers())
        return fail(ISOLET_E_SYSTEM, "this build of Isolet has no worker processes, which need Linux");
    isolet_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return fail_nomem();
    engine->references = 1;
    isolet_status status =
        pool_new(&chosen, spine_modules, NULL, NULL, &engine->pool) ?: open_archive(engine);
    engine->has_workers = chosen.isolation == ISOLET_ISOLATION_PROCESS;
    if (status == ISOLET_OK && engine->has_workers)
        status = remote_begin(engine->pool, chosen.program_cache);
    if (status == ISOLET_OK)
        status = programs_new(chosen.program_cache, engine->has_workers, &engine->programs);
    if (status != ISOLET_OK) {
        isolet_engine_free(engine);
        return status;
    }
    *out = engine;
    return ISOLET_OK;
}

void isolet_engine_free(isolet_engine *engine)
{
    if (!engine || atomic_fetch_sub(&engine->references, 1) > 1)
        return;
    if (engine->programs)
        programs_free(engine->programs);
    remote_end(engine->pool);
    pool_free(engine->pool);
    free(engine);
}

const isolet_engine_info *isolet_engine_describe(const isolet_engine *engine)
{
    return pool_describe(engine->pool);
}

size_t isolet_engine_workers(const isolet_engine *engine, int *processes, size_t capacity)
{
    if (!engine->has_workers)
        return 0;
    size_t count = workers_list(engine->pool->workers, processes, capacity);
    size_t room = capacity - size_min(count, capacity);
    return count + workers_list(programs_workers(engine->programs), room ? processes + count : NULL, room);
}
