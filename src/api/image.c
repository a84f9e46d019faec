/* Makes an image from another: a run lays out the new files, and then Python starts afresh over them. */
#include "base/error.h"
#include "base/options.h"
#include "memory/pool.h"
#include "run/engine.h"
#include "run/limits.h"
#include "session/maker.h"

#include <stdio.h>
#include <stdlib.h>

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
    struct making making = {
        .path = path, .has_setup = true, .output = chosen.output, .output_context = chosen.output_context};
    TRY(limits_read(&making.limits, chosen.limits));

    struct image parts = base->pool->image;
    struct buffer archive = BUFFER(SIZE_MAX);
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
