/* Threads that race each make a part and all but one throw theirs away: a lock held for this long could be
 * left locked by a fork(). */
#include "program/platform.h"

#include "base/error.h"
#include "engine/runtime.h"
#include "program/bridge.h"
#include "program/compiler.h"
#include "wasi/wasi.h"

static isolet_status prepare_engine(struct platform *platform)
{
    wasm_engine_t *none = NULL;
    wasm_engine_t *engine = NULL;
    TRY(runtime_new_with_epochs(compiler_config(), &engine));
    if (!atomic_compare_exchange_strong(&platform->engine, &none, engine))
        runtime_free(engine);
    return ISOLET_OK;
}

isolet_status platform_prepare(struct platform *platform)
{
    if (platform->wasi)
        return ISOLET_OK;
    if (!platform->engine)
        TRY(prepare_engine(platform));
    wasmtime_linker_t *none = NULL;
    wasmtime_linker_t *linker = wasmtime_linker_new(platform->engine);
    isolet_status status = wasi_define(linker);
    if (status != ISOLET_OK || !atomic_compare_exchange_strong(&platform->wasi, &none, linker))
        wasmtime_linker_delete(linker);
    return status;
}

isolet_status platform_prepare_bridge(struct platform *platform)
{
    if (platform->bridge)
        return ISOLET_OK;
    wasmtime_instance_pre_t *none = NULL;
    wasmtime_instance_pre_t *bridge = NULL;
    TRY(platform_prepare(platform));
    TRY(bridge_compile(platform->engine, &bridge));
    if (!atomic_compare_exchange_strong(&platform->bridge, &none, bridge))
        wasmtime_instance_pre_delete(bridge);
    return ISOLET_OK;
}

void platform_clear(struct platform *platform)
{
    if (platform->bridge)
        wasmtime_instance_pre_delete(platform->bridge);
    if (platform->wasi)
        wasmtime_linker_delete(platform->wasi);
    runtime_free(platform->engine);
}
