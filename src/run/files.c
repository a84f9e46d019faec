#include "run/files.h"

#include "base/error.h"
#include "wasi/wasi.h"

isolet_status run_collect_files(isolet_run *run, struct wasi *wasi)
{
    TRY(wasi_changes(wasi, &run->file_bytes));
    for (struct reader reader = {buffer_bytes(&run->file_bytes), false}; reader.rest.size;) {
        isolet_file file = {.path = reader_string(&reader)};
        if (reader_number(&reader)) {
            file.content = reader_field(&reader);
            buffer_put(&run->files, &file, sizeof file);
        } else {
            buffer_put(&run->deleted, (const void *)&file.path, sizeof file.path);
        }
    }
    if (run->files.status || run->deleted.status)
        return fail_nomem();
    run->result.files = (const isolet_file *)run->files.data;
    run->result.file_count = run->files.size / sizeof(isolet_file);
    run->result.deleted = (const char *const *)run->deleted.data;
    run->result.deleted_count = run->deleted.size / sizeof(const char *);
    return ISOLET_OK;
}
