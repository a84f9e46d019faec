#include "session/maker.h"

#include "base/error.h"
#include "base/time.h"
#include "run/engine.h"
#include "session/replay.h"
#include "wasm/code.h"
#include "wasm/strip.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static isolet_status blame_setup(isolet_status status, const struct guest *guest)
{
    if (status == ISOLET_E_LIMIT)
        return fail(status, "the set-up passed the CPU limit of %g s", guest->limits.cpu);
    if (status != ISOLET_E_IMAGE)
        return status;
    if (guest_lacks_memory(guest))
        return fail(ISOLET_E_LIMIT, "the set-up passed the memory limit of %g MiB",
                    (double)guest->limits.memory / (1 << 20));
    return guest->fault ? fail(ISOLET_E_ARGUMENT, "the set-up failed: %s", guest->fault)
                        : fail(ISOLET_E_ARGUMENT, "the set-up failed: %s", error_last());
}

static isolet_status boot(isolet_engine *engine, isolet_run *run, struct replay *replay,
                          const struct making *making)
{
    struct history nothing;
    history_init(&nothing);
    TRY(replay_begin(replay, engine->pool, &nothing, &run->limits, GUEST_PROGRAM));
    replay->guest->run = run;
    replay->meter.budget = time_from_seconds(run->limits.cpu);
    isolet_status status = replay_finish(replay, run);
    if (status != ISOLET_OK)
        return making->has_setup ? blame_setup(status, replay->guest) : status;
    const struct slot *slot = &replay->guest->instance->slot;
    return image_write(slot->image, (isolet_bytes){(const char *)slot->base, slot->size}, making->path);
}

/* A cold engine needs no snapshot, so it can run the draft that lacks one. */
static isolet_status complete_draft(const char *draft, const struct making *making)
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    options.image = draft;
    options.restore = ISOLET_RESTORE_COLD;
    isolet_engine *engine = NULL;
    isolet_run *run = NULL;
    struct replay replay = {0};
    isolet_status status = isolet_engine_new(&options, &engine);
    if (status == ISOLET_OK)
        status = run_new_bare(engine, &making->limits, &run);
    if (status == ISOLET_OK) {
        status = boot(engine, run, &replay, making);
        for (isolet_stream stream = ISOLET_STDOUT; making->output && stream <= ISOLET_STDERR; stream++)
            making->output(making->output_context, stream, output_bytes(&run->output, stream));
    }
    if (status == ISOLET_OK && making->code_folder)
        status = code_install(engine->pool->blueprint.module, &engine->pool->image.module_digest,
                              making->code_folder);
    guest_free(replay.guest);
    isolet_run_free(run);
    isolet_engine_free(engine);
    return status;
}

isolet_status image_start_and_write(const struct image *parts, const struct making *making)
{
    char draft[PATH_MAX];
    const char *path = making->path;
    if (snprintf(draft, sizeof draft, "%s%s.%d.draft", strchr(path, '/') ? "" : "./", path, os_thread_id()) >=
        PATH_MAX)
        return fail(ISOLET_E_ARGUMENT, "the path %s is too long", path);
    char *zeros = calloc(1, parts->module_memory);
    isolet_status status =
        zeros ? image_write(parts, (isolet_bytes){zeros, parts->module_memory}, draft) : fail_nomem();
    free(zeros);
    if (status == ISOLET_OK)
        status = complete_draft(draft, making);
    unlink(draft);
    return status;
}

static void to_stderr(void *unused, isolet_stream stream, isolet_bytes text)
{
    (void)unused, (void)stream;
    (void)fwrite(text.data, 1, text.size, stderr);
}

isolet_status image_make(isolet_bytes wasm, isolet_bytes archive, const char *python_version,
                         const char *path, const char *code_folder)
{
    struct making making = {
        .path = path, .code_folder = code_folder, .limits = ISOLET_LIMITS_INIT, .output = to_stderr};
    making.limits.memory = GUEST_MEMORY_MAX;
    making.limits.cpu = INFINITY;
    struct stripped stripped;
    isolet_status status = strip_module(wasm, &stripped);
    if (status == ISOLET_OK) {
        const struct image parts = {.python_version = python_version,
                                    .module = buffer_bytes(&stripped.module),
                                    .data = buffer_bytes(&stripped.data),
                                    .module_digest = sha256_of(buffer_bytes(&stripped.module)),
                                    .module_memory = stripped.memory_size,
                                    .archive = archive};
        status = image_start_and_write(&parts, &making);
    }
    buffer_clear(&stripped.module);
    buffer_clear(&stripped.data);
    return status;
}
