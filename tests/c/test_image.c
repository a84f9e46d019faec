/* Modules that cannot become an image, and image files that are damaged. */
#include "api/images.h"
#include "os/home.h"
#include "puppet.h"

#include <unistd.h>

#define END ";; the end"
#define MEMORY "(memory (export \"memory\") 256 32768)"
#define INIT "(func (export \"init\") (result i32) (i32.const 0))"
#define INIT_DOES(code) "(func (export \"init\") (result i32) " code ")"
#define WITH_TABLE(code) "(table 1 funcref) (elem funcref) (func " code ")"

static void modules_that_could_keep_state_or_do_not_start_are_refused(void **state)
{
    static const struct {
        const char *from, *to, *cause;
    } cases[] = {
        {END, "(global (mut i32) (i32.const 0))", "mutable global"},
        {"(mut i32) (i32.const 0)", "(mut i64) (i64.const 0)", "mutable global"},
        {END, WITH_TABLE("(table.set (i32.const 0) (table.get (i32.const 0)))"), "change a table"},
        {END, WITH_TABLE("(drop (table.grow (table.get (i32.const 0)) (i32.const 1)))"), "change a table"},
        {END, WITH_TABLE("(table.fill (i32.const 0) (table.get (i32.const 0)) (i32.const 1))"),
         "change a table"},
        {END, WITH_TABLE("(table.copy (i32.const 0) (i32.const 0) (i32.const 1))"), "change a table"},
        {END, WITH_TABLE("(table.init 0 (i32.const 0) (i32.const 0) (i32.const 0))"), "change a table"},
        {END, WITH_TABLE("(elem.drop 0)"), "change a table"},
        {END, "(func (data.drop 0))", "change a table or a segment"},
        {END, "(data \"passive\")", "without a fixed address"},
        {END, "(data (i32.const 0xffffff) \"xx\")", "outside its memory"},
        {END, "(start $recurse)", "start function"},
        {END, "(memory 1)", "one memory"},
        {MEMORY, "(memory 256 256 shared)", "one memory"},
        {MEMORY, "(memory i64 256)", "one memory"},
        {MEMORY, "", "no memory"},
        {MEMORY, "(import \"host\" \"system\" (func))" MEMORY, "cannot link"},
        {MEMORY, "(import \"spine\" \"drop\" (func (param i64)))" MEMORY, "cannot link"},
        {END, "(func (result i32))", "cannot compile"},
        {"(export \"release\")", "", "does not export the function 'release'"},
        {"(func (export \"release\") (param i32))", "(export \"release\" (memory 0))", "does not export"},
        {INIT, INIT_DOES("(i32.const 1)"), "did not start"},
        {INIT, INIT_DOES("unreachable"), "unreachable"},
        {INIT, INIT_DOES("(call $wait (i64.const -1) (i32.const 1))"), "did not start"},
        {INIT, "(func (export \"init\") (result i64) (i64.const 0))", "wrong type"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_status(puppet_make(cases[i].from, cases[i].to), ISOLET_E_IMAGE, cases[i].cause);
        assert_int_equal(access(puppet_path(), F_OK), -1);
    }
    assert_status(image_make(LITERAL("\x7f"
                                     "ELF"),
                             LITERAL(""), "", puppet_path(), NULL),
                  ISOLET_E_IMAGE, "not WebAssembly");
    assert_status(image_make(LITERAL("\0asm\1\0\0\0\5\x7f"), LITERAL(""), "", puppet_path(), NULL),
                  ISOLET_E_IMAGE, "cannot be used");
}

static void assert_refused(const char *path, const char *cause)
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    isolet_engine *engine = NULL;
    options.image = path;
    assert_status(isolet_engine_new(&options, &engine), ISOLET_E_IMAGE, cause);
    assert_holds(isolet_text(isolet_last_error()), path);
    assert_null(engine);
}

static void a_damaged_file_is_refused_with_its_path_and_the_cause(void **state)
{
    struct buffer file = BUFFER(SIZE_MAX);
    uint64_t random = 1;
    (void)state;
    assert_works(puppet_make("", ""));
    file_read(puppet_path(), &file);
    for (int i = 0; i < 50; i++) {
        size_t at = i < 2 ? (size_t)i * (file.size - 1) : random_below(&random, (uint32_t)file.size);
        file_write(puppet_path(), (isolet_bytes){file.data, at});
        assert_refused(puppet_path(), "cut short");
        file.data[at] ^= 1;
        file_write(puppet_path(), buffer_bytes(&file));
        assert_refused(puppet_path(), "damaged");
        file.data[at] ^= 1;
    }
    file_write(puppet_path(), buffer_bytes(&file));
    isolet_engine *engine = puppet_engine(ISOLET_RESTORE_RESET, true);
    assert_puppet_works(engine);
    isolet_engine_free(engine);
    buffer_clear(&file);
}

static void other_files_are_refused(void **state)
{
    (void)state;
    assert_works(sealed_write(puppet_path(), LITERAL("something else")));
    assert_refused(puppet_path(), "not an image");
    assert_works(sealed_write(puppet_path(), LITERAL("\x0cisolet image\x7f")));
    assert_refused(puppet_path(), "another release");
    assert_ok(unlink(puppet_path()));
    assert_refused(puppet_path(), "No such file");
    assert_refused(SOURCE_DIR "/tests", "another kind of file");
    assert_refused("no-such-name", "no image named");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modules_that_could_keep_state_or_do_not_start_are_refused),
        cmocka_unit_test(a_damaged_file_is_refused_with_its_path_and_the_cause),
        cmocka_unit_test(other_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
