/* The input of an isolated run, and the result that gives its files back. */
#include "base/base.h"
#include "base/json.h"
#include "program/invocation.h"
#include "program/isolated.h"
#include "target.h"

static void check_args(const struct invocation_input *read)
{
    struct reader args = {buffer_bytes(read->args), false};
    for (size_t i = 0; i < read->arg_count; i++)
        assert_true(utf8_is_valid(reader_field(&args)));
    assert_false(args.failed || args.rest.size);
}

static void check_files(struct flat_files *files)
{
    struct buffer text = BUFFER(SIZE_MAX);
    const struct flat_file *file = NULL;
    TAILQ_FOREACH(file, &files->in_order, link)
    {
        assert_ptr_equal(flat_find(files, file->path), file);
        assert_true(utf8_is_valid(file->shown) && utf8_is_valid(file->content));
        flat_normalise(file->path, &text);
        assert_true(bytes_equal(buffer_bytes(&text), file->path));
    }
    buffer_truncate(&text, 0);
    struct isolated_result conclusion = {.out = LITERAL(""), .err = LITERAL(""), .files = files};
    assert_int_equal(isolated_write_result(&text, &conclusion), ISOLET_ISOLATED_OK);
    assert_true(utf8_is_valid(buffer_bytes(&text)));
    buffer_clear(&text);
}

FUZZ_TARGET
{
    struct buffer args = BUFFER(SIZE_MAX);
    struct flat_files files;
    struct invocation_input read = {.args = &args, .files = &files};
    flat_init(&files);
    assert_works(invocation_read_input(input, &read));
    /* JavaScript takes all that strict JSON does. */
    if (read.code == ISOLET_ISOLATED_INPUT_NOT_JSON)
        assert_status(json_check(input, YYJSON_TYPE_NONE, "the input"), ISOLET_E_ARGUMENT, "not JSON");
    if (read.code == ISOLET_ISOLATED_OK) {
        check_args(&read);
        check_files(&files);
    }
    flat_clear(&files);
    buffer_clear(&args);
}
