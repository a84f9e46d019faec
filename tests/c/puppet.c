#include "puppet.h"

#include "api/images.h"
#include "fs/archive.h"
#include "script.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <wasmtime.h>

enum { SOURCE_AT = 0x20000, STEP_ARGUMENTS = 4 };

/* In the order of puppet.wat's br_table. */
static const char *const steps[] = {"end",  "reply", "call",    "start", "wait",  "take",    "drop",
                                    "seed", "hint",  "write",   "open",  "clock", "random",  "store",
                                    "load", "grow",  "scatter", "exit",  "spin",  "recurse", "trap"};

static char *folder;

static void remove_folder(void)
{
    scratch_free(folder);
}

const char *puppet_path(void)
{
    if (!folder) {
        folder = scratch_new();
        assert_ok(atexit(remove_folder));
        assert_ok(setenv("ISOLET_CACHE", folder, true));
        assert_ok(mkdir(path_in(folder, "files"), 0700));
        file_write(path_in(folder, "files/a"), LITERAL("one"));
        file_write(path_in(folder, "files/b"), LITERAL("two"));
    }
    return path_in(folder, "puppet.image");
}

static void assemble(const char *from, const char *to, wasm_byte_vec_t *wasm)
{
    struct buffer original = BUFFER(SIZE_MAX);
    struct buffer text = BUFFER(SIZE_MAX);
    file_read(SOURCE_DIR "/tests/c/puppet.wat", &original);
    buffer_put(&original, "", 1);
    const char *found = strstr(original.data, from);
    assert_non_null(found);
    buffer_printf(&text, "%.*s%s%s", (int)(found - original.data), original.data, to, found + strlen(from));
    assert_null(wasmtime_wat2wasm(text.data, text.size, wasm));
    buffer_clear(&original);
    buffer_clear(&text);
}

isolet_status puppet_make(const char *from, const char *to)
{
    wasm_byte_vec_t wasm;
    struct buffer archive = BUFFER(SIZE_MAX);
    assemble(from, to, &wasm);
    puppet_path();
    assert_works(archive_write(
        &archive, NULL, &(struct archive_layer){.folder = path_in(folder, "files"), .mount = "/lib"}, 1));
    isolet_status status =
        image_make((isolet_bytes){wasm.data, wasm.size}, buffer_bytes(&archive), "none", puppet_path(), NULL);
    wasm_byte_vec_delete(&wasm);
    buffer_clear(&archive);
    return status;
}

isolet_engine *puppet_engine(isolet_restore restore, bool verify)
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    isolet_engine *engine = NULL;
    options.image = puppet_path();
    options.restore = restore;
    options.verify = verify;
    assert_works(isolet_engine_new(&options, &engine));
    return engine;
}

static void put_word(struct buffer *source, uint64_t word)
{
    buffer_put(source, &(uint32_t){(uint32_t)word}, sizeof(uint32_t));
}

isolet_run_options puppet_options(isolet_bytes text)
{
    static struct buffer source = {.ceiling = SIZE_MAX};
    struct script script = {.text = text, .address = SOURCE_AT + sizeof(uint32_t)};
    buffer_truncate(&source, 0);
    put_word(&source, script.address + text.size);
    buffer_put_bytes(&source, text);
    for (struct command command; script_next(&script, &command);) {
        for (size_t step = 0; step < COUNT_OF(steps); step++) {
            if (!command_is(&command, steps[step]))
                continue;
            put_word(&source, step);
            for (size_t i = 0; i < STEP_ARGUMENTS; i++)
                put_word(&source, command.numbers[i]);
        }
    }
    put_word(&source, 0);
    isolet_run_options options = options_for("");
    options.source = buffer_bytes(&source);
    return options;
}

isolet_run *puppet_run(isolet_engine *engine, const char *script)
{
    return finished(started(engine, puppet_options(isolet_text(script))));
}

void assert_steps(const isolet_run *run, const char *expected)
{
    struct buffer text = BUFFER(SIZE_MAX);
    for (struct reader results = {isolet_run_result(run)->err, false};
         results.rest.size >= sizeof(int32_t);) {
        int32_t result = 0;
        memcpy(&result, reader_take(&results, sizeof result).data, sizeof result);
        buffer_printf(&text, "%d ", result);
    }
    assert_text(&text, expected);
}

void assert_puppet_works(isolet_engine *engine)
{
    isolet_run *run = puppet_run(engine, "grow 0\nload 0x1000\ncall `[\"echo\",[7],{}]` 0x1000 99\n"
                                         "write 1 0x1000 13\nwrite 1 0x30000 6");
    assert_steps(run, "256 0 13 0 0 ");
    assert_bytes(isolet_run_result(run)->out, "{\"value\":[7]}a page");
    assert_value(run, "\"done\"");
}
