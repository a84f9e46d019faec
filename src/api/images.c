/* Makes images. An image's memory comes from really starting Python: we write a draft whose memory is empty,
 * open it with a cold engine, let the guest start, and write the memory that results. */
#include "api/images.h"

#include "base/base.h"
#include "os/draft.h"
#include "run/run.h"
#include "session/state/replay.h"
#include "wasm/code.h"
#include "wasm/rewrite.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct making {
    const char *path;
    const char *code_folder; /* gets the native code; or NULL */
    isolet_limits limits;
    bool has_setup, has_workers; /* a failure to start is then the caller's */
    void (*output)(void *context, isolet_stream stream, isolet_bytes text); /* or NULL */
    void *output_context;
};

/* ---- Starting Python ---- */

static isolet_status blame_setup(isolet_status status, const struct guest *guest)
{
    if (status == ISOLET_E_LIMIT)
        return fail(status, "the set-up passed the CPU limit of %g s", guest->spine.limits.cpu);
    if (status != ISOLET_E_IMAGE)
        return status;
    if (guest_lacks_memory(guest))
        return fail(ISOLET_E_LIMIT, "the set-up passed the memory limit of %g MiB",
                    (double)guest->spine.limits.memory / (1 << 20));
    return guest->fault ? fail(ISOLET_E_ARGUMENT, "the set-up failed: %s", guest->fault)
                        : fail(ISOLET_E_ARGUMENT, "the set-up failed: %s", error_last());
}

static isolet_status boot(isolet_engine *engine, isolet_run *run, struct replay *replay,
                          const struct making *making)
{
    const struct history nothing = {0};
    TRY(replay_begin(replay, engine->pool, &nothing, &run->limits, GUEST_PROGRAM));
    spine_send_output(&replay->guest->spine, run);
    replay->meter.budget = time_from_seconds(run->limits.cpu);
    isolet_status status = replay_finish(replay, run);
    if (status != ISOLET_OK)
        return making->has_setup ? blame_setup(status, replay->guest) : status;
    struct slot slot = {0};
    struct buffer pages = BUFFER(GUEST_MEMORY_MAX + PAGES_SLACK);
    status =
        engine->pool->lender->save(replay->guest->instance, &pages) ?: buffer_check(&pages, "the memory");
    status = status ?: slot_open(&slot, &engine->pool->image, SLOT_COPIED) ?: slot_load(&slot, buffer_bytes(&pages));
    buffer_clear(&pages);
    status =
        status ?: image_write(slot.image, (isolet_bytes){(const char *)slot.base, slot.size}, making->path);
    slot_close(&slot);
    return status;
}

/* A cold engine needs no snapshot, so it can run the draft that lacks one. */
static isolet_status complete_draft(const char *draft, const struct making *making)
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    options.image = draft;
    options.restore = ISOLET_RESTORE_COLD;
    options.isolation = making->has_workers ? ISOLET_ISOLATION_PROCESS : ISOLET_ISOLATION_THREAD;
    isolet_engine *engine = NULL;
    isolet_run *run = NULL;
    struct replay replay = {0};
    isolet_status status = isolet_engine_new(&options, &engine);
    unlink(draft); /* the engine has it open, and a kill during a long set-up must leave nothing */
    if (status == ISOLET_OK)
        status = run_new(engine, NULL, sizeof *run, &making->limits, 0, 1, &run);
    if (status == ISOLET_OK) {
        status = boot(engine, run, &replay, making);
        for (isolet_stream stream = ISOLET_STDOUT; making->output && stream <= ISOLET_STDERR; stream++)
            making->output(making->output_context, stream, output_bytes(&run->output, stream));
    }
    if (status == ISOLET_OK && making->code_folder)
        status = code_install(engine->pool->blueprint.module, &engine->pool->image.module_digest,
                              making->code_folder);
    replay_end(&replay);
    isolet_run_free(run);
    isolet_engine_free(engine);
    return status;
}

/* Starts the module of `parts` over its archive, and writes them with the memory that results. */
static isolet_status image_start_and_write(const struct image *parts, const struct making *making)
{
    char draft[PATH_MAX];
    if (!draft_path_beside(making->path, draft))
        return fail(ISOLET_E_ARGUMENT, "cannot write %s: %m", making->path);
    char *zeros = calloc(1, parts->module_memory);
    isolet_status status =
        zeros ? image_write(parts, (isolet_bytes){zeros, parts->module_memory}, draft) : fail_nomem();
    free(zeros);
    if (status == ISOLET_OK)
        status = complete_draft(draft, making);
    unlink(draft);
    return status;
}

/* ---- An image from a module ---- */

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

/* ---- An image from another: a run lays out the new files, and then Python starts afresh over them ---- */

/* archive_write refuses contents past 4 GiB, but only after it has appended the file that passes that. */
#define ARCHIVE_MAX (UINT64_C(8) << 30)

static isolet_status start_unpacking(isolet_engine *base, const isolet_image_options *options,
                                     isolet_file *files, isolet_run **out)
{
    isolet_run_options run = ISOLET_RUN_OPTIONS_INIT;
    run.source = LITERAL("from _isolet.packages import install; install()");
    run.limits = options->limits;
    run.files = files;
    for (; run.file_count < options->package_count; run.file_count++) {
        const isolet_file *package = &options->packages[run.file_count];
        char *path = NULL;
        if (!package->path)
            return fail(ISOLET_E_ARGUMENT, "a package's file has no path");
        if (asprintf(&path, "packages/%s", package->path) < 0)
            return fail_nomem();
        files[run.file_count] = (isolet_file){path, package->content};
    }
    if (options->setup.size)
        files[run.file_count++] = (isolet_file){"given/setup", options->setup};
    return isolet_run_start(base, &run, out);
}

static isolet_status unpack(isolet_engine *base, const isolet_image_options *options, isolet_run **out)
{
    isolet_file *files = calloc(options->package_count + 1, sizeof *files);
    if (!files)
        return fail_nomem();
    isolet_status status = start_unpacking(base, options, files, out);
    for (size_t i = 0; i < options->package_count; i++)
        free((void *)files[i].path);
    free(files);
    TRY(status);
    TRY(isolet_run_finish(*out, NULL, NULL));
    const isolet_result *result = isolet_run_result(*out);
    if (result->outcome == ISOLET_OUTCOME_OK)
        return ISOLET_OK;
    return fail(result->outcome == ISOLET_OUTCOME_EXCEPTION ? ISOLET_E_ARGUMENT : ISOLET_E_LIMIT,
                "cannot add the packages: %.*s", (int)result->error_message.size, result->error_message.data);
}

isolet_status isolet_image_make(isolet_engine *base, const isolet_image_options *options, const char *path)
{
    isolet_image_options chosen = ISOLET_IMAGE_OPTIONS_INIT;
    TRY(options_read(&chosen, options, "isolet_image_options"));
    struct making making = {.path = path,
                            .has_setup = true,
                            .has_workers = base->has_workers,
                            .output = chosen.output,
                            .output_context = chosen.output_context};
    TRY(limits_read(&making.limits, chosen.limits));

    struct image parts = base->pool->image;
    struct buffer archive = BUFFER(ARCHIVE_MAX);
    isolet_run *run = NULL;
    isolet_status status = unpack(base, &chosen, &run);
    if (status == ISOLET_OK) {
        const isolet_result *unpacked = isolet_run_result(run);
        const struct archive_layer layers[] = {
            {.mount = "/", .files = unpacked->files, .file_count = unpacked->file_count},
            {.mount = "/data", .files = chosen.data, .file_count = chosen.data_count},
        };
        status = archive_write(&archive, &base->archive, layers, chosen.data_count ? 2 : 1);
    }
    isolet_run_free(run);
    parts.archive = buffer_bytes(&archive);
    if (status == ISOLET_OK)
        status = image_start_and_write(&parts, &making);
    buffer_clear(&archive);
    return status;
}
