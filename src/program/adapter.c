#include "program/adapter.h"

#include "base/error.h"
#include "base/time.h"
#include "program/text.h"
#include "program/world.h"

/* A C library flushes in the middle of a character, so a stream is decoded whole, at the end. */
static void write_output(struct isolate *isolate, isolet_stream stream, isolet_bytes bytes)
{
    struct yuyan *yuyan = yuyan_of(isolate);
    struct buffer *out = &yuyan->execution.run.output.streams[stream - ISOLET_STDOUT];
    if (!yuyan_admit_output(yuyan, bytes.size))
        return;
    buffer_put_bytes(out, bytes);
    yuyan_check(yuyan, out);
}

static isolet_status write_files(struct wasi *wasi, const struct table *table)
{
    struct buffer paths = BUFFER(SIZE_MAX);
    struct buffer files = BUFFER(SIZE_MAX);
    const struct table_file *file = NULL;
    TAILQ_FOREACH(file, &table->in_order, link)
    {
        buffer_put_number(&paths, file->shown.size);
        buffer_put_bytes(&paths, text_from(file->shown, 1));
        buffer_put(&paths, "", 1);
    }
    struct reader strings = {buffer_bytes(&paths), false};
    bool has_nul = false;
    TAILQ_FOREACH(file, &table->in_order, link)
    {
        isolet_file given = {reader_string(&strings), file->content};
        has_nul |= strlen(given.path) != file->shown.size - 1;
        buffer_put(&files, &given, sizeof given);
    }
    isolet_status status = paths.status || files.status ? fail_nomem() : ISOLET_OK;
    if (status == ISOLET_OK && has_nul)
        status = fail(ISOLET_E_ARGUMENT, "a WASI command cannot have a NUL in a path");
    if (status == ISOLET_OK)
        status = wasi_begin_turn(wasi, TABLE_CONTENT_MAX, (const isolet_file *)files.data,
                                 files.size / sizeof(isolet_file), time_read(CLOCK_REALTIME));
    buffer_clear(&paths);
    buffer_clear(&files);
    return status;
}

isolet_status adapter_open(struct adapter *adapter, struct yuyan *yuyan)
{
    static const struct wasi_host host = WORLD(write_output);
    struct wasi **wasi = &yuyan->execution.isolate.wasi;
    adapter->args = BUFFER(SIZE_MAX);
    buffer_put(&adapter->args, YUYAN_PROGRAM_NAME, sizeof YUYAN_PROGRAM_NAME);
    /* A command can see an argument only as far as a NUL in it. */
    for (struct reader args = {buffer_bytes(&yuyan->args), false}; args.rest.size;) {
        isolet_bytes arg = reader_field(&args);
        buffer_put(&adapter->args, arg.data, strnlen(arg.data, arg.size));
        buffer_put(&adapter->args, "", 1);
    }
    TRY(buffer_check(&adapter->args, "the list of arguments"));
    adapter->setup = (struct wasi_setup){.host = &host,
                                         .bare = true,
                                         .relative_only = true,
                                         .args = buffer_bytes(&adapter->args),
                                         .env = LITERAL(""),
                                         .input = LITERAL("")};
    TRY(wasi_new(&adapter->setup, wasi));
    TRY(write_files(*wasi, &yuyan->files));
    TRY(wasi_make_folder(*wasi, "数据"));
    return wasi_make_folder(*wasi, "响应");
}

/* `content` is NULL for a file that is gone. */
static isolet_status apply_change(struct yuyan *yuyan, const char *path, const isolet_bytes *content)
{
    table_normalise(bytes_from(path), &yuyan->scratch);
    TRY(buffer_check(&yuyan->scratch, "a path"));
    isolet_bytes normal = buffer_bytes(&yuyan->scratch);
    if (!content)
        table_delete(&yuyan->files, normal);
    if (!content || !table_is_returned(normal))
        return ISOLET_OK;
    struct buffer copy = BUFFER(SIZE_MAX);
    buffer_put_bytes(&copy, *content);
    enum table_status status = table_write(&yuyan->files, normal, &copy);
    buffer_clear(&copy);
    if (status == TABLE_NOMEM)
        return fail_nomem();
    return status == TABLE_OK ? ISOLET_OK : ISOLET_E_LIMIT;
}

isolet_status adapter_collect(struct yuyan *yuyan)
{
    struct buffer changes = BUFFER(SIZE_MAX);
    isolet_status status = wasi_changes(yuyan->execution.isolate.wasi, &changes);
    for (struct reader reader = {buffer_bytes(&changes), false}; reader.rest.size && status == ISOLET_OK;) {
        const char *path = reader_string(&reader);
        bool exists = reader_number(&reader);
        isolet_bytes content = exists ? reader_field(&reader) : LITERAL("");
        status = apply_change(yuyan, path, exists ? &content : NULL);
    }
    buffer_clear(&changes);
    return status;
}
