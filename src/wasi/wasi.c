#include "base/error.h"
#include "wasi/calls.h"

#include <inttypes.h>
#include <stdlib.h>

static const struct call_table *const tables[] = {&wasi_descriptor_calls, &wasi_transfer_calls,
                                                  &wasi_path_calls, &wasi_process_calls, &wasi_time_calls};

isolet_status wasi_define(wasmtime_linker_t *linker)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TRY(imports_define(linker, "wasi_snapshot_preview1", tables[i]->calls, tables[i]->count));
    return ISOLET_OK;
}

const struct import *wasi_find_call(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (size_t row = 0; row < tables[i]->count; row++)
            if (strcmp(tables[i]->calls[row].name, name) == 0)
                return &tables[i]->calls[row];
    return NULL;
}

static struct wasi *new_empty(const struct wasi_setup *setup)
{
    struct wasi *wasi = calloc(1, sizeof *wasi);
    if (!wasi)
        return NULL;
    wasi->setup = *setup;
    fs_init(&wasi->fs, setup->archive, setup->bare);
    descriptors_init(wasi);
    return wasi;
}

isolet_status wasi_new(const struct wasi_setup *setup, struct wasi **out)
{
    *out = new_empty(setup);
    if (!*out)
        return fail_nomem();
    descriptors_open_standard(*out);
    return ISOLET_OK;
}

void wasi_free(struct wasi *wasi)
{
    if (!wasi)
        return;
    descriptors_free(wasi);
    fs_free(&wasi->fs);
    free(wasi);
}

isolet_status wasi_check_files(const isolet_file *files, size_t count, uint64_t limit)
{
    return fs_check_inputs(files, count, limit);
}

isolet_status wasi_begin_turn(struct wasi *wasi, uint64_t limit, const isolet_file *files, size_t count,
                              int64_t now)
{
    TRY(fs_begin_turn(&wasi->fs, limit, files, count, now));
    if (count)
        descriptors_yield_to_inputs(wasi);
    return ISOLET_OK;
}

isolet_status wasi_make_folder(struct wasi *wasi, const char *path)
{
    return fs_make_input_folder(&wasi->fs, path);
}

isolet_status wasi_changes(const struct wasi *wasi, struct buffer *out)
{
    return fs_changes(&wasi->fs, out);
}

bool wasi_is_starved(const struct wasi *wasi)
{
    return wasi->fs.is_starved;
}

uint64_t wasi_size(const struct wasi *wasi)
{
    return fs_saved_size(&wasi->fs);
}

void wasi_save(const struct wasi *wasi, struct buffer *out)
{
    fs_save(&wasi->fs, out);
    descriptors_save(wasi, out);
    buffer_put_number(out, wasi->input_offset);
}

static enum guest_error load(struct wasi *wasi, isolet_bytes saved, uint64_t limit)
{
    struct reader reader = {saved, false};
    CHECK(fs_load(&wasi->fs, &reader, limit));
    CHECK(descriptors_load(wasi, &reader));
    fs_end_load(&wasi->fs);
    wasi->input_offset = size_min(reader_number(&reader), wasi->setup.input.size);
    return reader.failed || reader.rest.size ? GUEST_EINVAL : GUEST_OK;
}

isolet_status wasi_load(const struct wasi_setup *setup, isolet_bytes saved, uint64_t limit, struct wasi **out)
{
    struct wasi *wasi = new_empty(setup);
    enum guest_error error = wasi ? load(wasi, saved, limit) : GUEST_ENOMEM;
    if (error == GUEST_OK) {
        *out = wasi;
        return ISOLET_OK;
    }
    wasi_free(wasi);
    if (error == GUEST_ENOMEM)
        return fail_nomem();
    if (error == GUEST_ENOSPC)
        return fail(ISOLET_E_SAVED, "the saved files are past the \"files\" limit of %" PRIu64 " bytes",
                    limit);
    return fail(ISOLET_E_SAVED, "the saved files are damaged");
}
