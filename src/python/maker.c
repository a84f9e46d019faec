#include "python/maker.h"

#include "base/error.h"
#include "memory/code.h"
#include "memory/strip.h"
#include "python/replay.h"
#include "run/engine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static isolet_status boot(isolet_engine *engine, isolet_run *run, struct replay *replay, const char *path)
{
    struct history nothing;
    history_init(&nothing);
    TRY(replay_begin(replay, engine->pool, &nothing, &run->limits, GUEST_PROGRAM));
    replay->guest->run = run;
    TRY(replay_finish(replay, run));
    const struct slot *slot = &replay->guest->instance->slot;
    return image_write(slot->image, (isolet_bytes){(const char *)slot->base, slot->size}, path);
}

/* A cold engine needs no snapshot, so it can run the draft that lacks one. */
static isolet_status complete_draft(const char *draft, const char *path, const char *code_folder)
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    options.image = draft;
    options.restore = ISOLET_RESTORE_COLD;
    isolet_limits limits = ISOLET_LIMITS_INIT;
    limits.memory = GUEST_MEMORY_MAX;
    limits.replay = INFINITY;
    isolet_engine *engine = NULL;
    isolet_run *run = NULL;
    struct replay replay = {0};
    isolet_status status = isolet_engine_new(&options, &engine);
    if (status == ISOLET_OK)
        status = run_new_bare(engine, &limits, &run);
    if (status == ISOLET_OK) {
        status = boot(engine, run, &replay, path);
        for (isolet_stream stream = ISOLET_STDOUT; stream <= ISOLET_STDERR; stream++)
            (void)fwrite(output_bytes(&run->output, stream).data, 1, output_bytes(&run->output, stream).size,
                         stderr);
    }
    if (status == ISOLET_OK && code_folder)
        status = code_install(engine->pool->blueprint.module, &engine->pool->image, code_folder);
    guest_free(replay.guest);
    isolet_run_free(run);
    isolet_engine_free(engine);
    return status;
}

static isolet_status write_draft(const struct stripped *stripped, isolet_bytes archive,
                                 const char *python_version, const char *draft)
{
    struct image image = {.python_version = python_version,
                          .module = buffer_bytes(&stripped->module),
                          .data = buffer_bytes(&stripped->data),
                          .module_digest = sha256_of(buffer_bytes(&stripped->module)),
                          .module_memory = stripped->memory_size,
                          .archive = {archive}};
    char *zeros = calloc(1, stripped->memory_size);
    isolet_status status =
        zeros ? image_write(&image, (isolet_bytes){zeros, stripped->memory_size}, draft) : fail_nomem();
    free(zeros);
    return status;
}

isolet_status image_make(isolet_bytes wasm, isolet_bytes archive, const char *python_version,
                         const char *path, const char *code_folder)
{
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s%s.draft", strchr(path, '/') ? "" : "./", path) >= PATH_MAX)
        return fail(ISOLET_E_ARGUMENT, "the path %s is too long", path);
    struct stripped stripped;
    isolet_status status = strip_module(wasm, &stripped);
    if (status == ISOLET_OK)
        status = write_draft(&stripped, archive, python_version, draft);
    buffer_clear(&stripped.module);
    buffer_clear(&stripped.data);
    if (status == ISOLET_OK)
        status = complete_draft(draft, path, code_folder);
    unlink(draft);
    return status;
}
