/* The isolated-run interface from C, where the sanitizers watch the host's side of odd calls and inputs. */
#include "base/base.h"
#include "program/yuyan.h"
#include "runs.h"

#include <openssl/evp.h>
#include <yyjson.h>

#define PICK(state, array) (array)[random_below(state, COUNT_OF(array))]

static isolet_engine *engine;

/* The options are lent until the next call. */
static isolet_isolated_options call_of(const char *wat)
{
    static const char *const runners[] = {"LOADER"};
    static char digest[2 * sizeof(struct sha256) + 1], text[4096];
    wasm_byte_vec_t wasm;
    assert_null(wasmtime_wat2wasm(wat, strlen(wat), &wasm));
    assert_true(wasm.size < sizeof text / 2);
    hex_encode(digest, sha256_of((isolet_bytes){wasm.data, wasm.size}).bytes, sizeof(struct sha256));
    EVP_EncodeBlock((uint8_t *)text, (const uint8_t *)wasm.data, (int)wasm.size);
    wasm_byte_vec_delete(&wasm);
    isolet_isolated_options options = ISOLET_ISOLATED_OPTIONS_INIT;
    options.runner = isolet_text(runners[0]);
    options.permitted = runners;
    options.permitted_count = 1;
    options.scope = LITERAL("站");
    options.digest = isolet_text(digest);
    options.program = isolet_text(text);
    options.input = LITERAL("{}");
    return options;
}

static isolet_isolated_options call_of_caller(void)
{
    struct buffer wat = BUFFER(SIZE_MAX);
    file_read(SOURCE_DIR "/tests/c/caller.wat", &wat);
    buffer_put(&wat, "", 1);
    isolet_isolated_options options = call_of(wat.data);
    buffer_clear(&wat);
    return options;
}

static isolet_run *begun(isolet_isolated_options options)
{
    isolet_run *run = NULL;
    assert_works(isolet_isolated_start(engine, &options, &run));
    return run;
}

static void assert_reply(isolet_run *run, isolet_isolated_code code, const char *part)
{
    assert_works(isolet_run_finish(run, NULL, NULL));
    assert_holds(isolet_isolated_result(run)->text, part);
    assert_int_equal(isolet_isolated_result(run)->code, code);
    isolet_run_free(run);
}

static void the_whole_call_gives_a_code_and_a_text(void **unused)
{
    (void)unused;
    isolet_isolated_options options = call_of_caller();
    isolet_isolated_code code = ISOLET_ISOLATED_HOST_FAILURE;
    isolet_buffer text;
    options.input = LITERAL("{\"args\": [\"豫言_字节串_拼接\", \"s甲\", \"s乙\", \"s\"]}");
    assert_works(isolet_isolated_run(engine, &options, &code, &text));
    assert_int_equal(code, ISOLET_ISOLATED_OK);
    assert_string_equal(
        text.data,
        "{\"ok\":true,\"stdout\":\"\",\"stderr\":\"\",\"exitCode\":0,\"files\":{\"/数据/out\":\"甲乙\"}}");
    isolet_buffer_free(&text);
    options.permitted_count = 0;
    assert_works(isolet_isolated_run(engine, &options, &code, &text));
    assert_string_equal(isolet_isolated_code_name(code), "runner_not_permitted");
    assert_string_equal(text.data, "隔离运行失败：未授权的LOADER绑定：LOADER");
    isolet_buffer_free(&text);
}

static void the_reply_has_the_key_of_the_cache(void **unused)
{
    (void)unused;
    isolet_isolated_options options = call_of("(module (func (export \"_start\")))");
    isolet_run *run = finished(begun(options));
    struct buffer key = BUFFER(SIZE_MAX);
    buffer_printf(&key, "站:%s", options.digest.data);
    assert_true(bytes_equal(isolet_isolated_result(run)->key, buffer_bytes(&key)));
    assert_true(isolet_cache_contains(engine, buffer_bytes(&key)));
    buffer_clear(&key);
    isolet_run_free(run);
}

static void empty_arguments_may_be_null(void **unused)
{
    (void)unused;
    isolet_isolated_options options = call_of("(module (func (export \"_start\")))");
    options.input = (isolet_bytes){0};
    assert_reply(begun(options), ISOLET_ISOLATED_INPUT_NOT_JSON, "JSON");
    assert_reply(begun((isolet_isolated_options)ISOLET_ISOLATED_OPTIONS_INIT), ISOLET_ISOLATED_RUNNER_INVALID,
                 "运行器名无效");
}

/* Runs the call, counts its code, and checks that the reply is well formed. */
static void tally(isolet_isolated_options options, size_t counts[])
{
    isolet_run *run = finished(begun(options));
    const isolet_isolated_reply *reply = isolet_isolated_result(run);
    assert_true(utf8_is_valid(reply->text));
    yyjson_doc *result = yyjson_read(reply->text.data, reply->text.size, 0);
    /* yyjson refuses the escape of a lone surrogate, which a path may have. */
    if (!bytes_hold(reply->text, "\\ud"))
        assert_int_equal(result != NULL, reply->code == ISOLET_ISOLATED_OK);
    yyjson_doc_free(result);
    counts[reply->code]++;
    isolet_run_free(run);
}

static void primitives_take_any_operands(void **unused)
{
    (void)unused;
    static const char *const names[] = {"打印行",        "退出进程",       "格式化当前本地日期时间",
                                        "获取随机整数",  "同步读取文件",   "同步写入文件",
                                        "同步删除文件",  "同步列出文件夹", "取得真实路径",
                                        "整数乘",        "整数除",         "小数除",
                                        "小数转整数",    "字符串转整数",   "小数转字符串",
                                        "小数精确表示",  "字符串转小数",   "字节转字符串",
                                        "源码可用名",    "源码字符串表示", "字节串_截取",
                                        "字节串_取字节", "字节串_拼接",    "无"};
    static const char *const texts[] = {"/",       "..", "a",  "%",  "%Y",      "\\u0000", "\\ufeff",
                                        "\\u3000", "「", "：", "』", "\\ud800", "数据"};
    static const char *const numbers[] = {"0",
                                          "-1",
                                          "2",
                                          "255",
                                          "9223372036854775807",
                                          "-9223372036854775808",
                                          "1.7976931348623157e308",
                                          "5e-324",
                                          "nan",
                                          "-inf"};
    isolet_isolated_options options = call_of_caller();
    size_t counts[ISOLET_ISOLATED_HOST_FAILURE + 1] = {0};
    uint64_t state = 4;
    for (int i = 0; i < 6000; i++) {
        struct buffer input = BUFFER(SIZE_MAX);
        buffer_printf(&input, "{\"files\":{\"a/a\":\"x\",\"\\ud800/a\":\"\"},\"args\":[\"豫言_%s",
                      PICK(&state, names));
        for (int operand = 0; operand < 3; operand++) {
            char kind = "ifcs"[random_below(&state, 4)];
            bool is_number = kind == 'i' || kind == 'f';
            buffer_printf(&input, "\",\"%c%s", kind, is_number ? PICK(&state, numbers) : "");
            for (uint32_t left = is_number ? 0 : random_below(&state, 4) + (kind == 'c'); left; left--)
                buffer_put_bytes(&input, isolet_text(PICK(&state, texts)));
        }
        buffer_put_bytes(&input, LITERAL("\"]}"));
        options.input = buffer_bytes(&input);
        tally(options, counts);
        buffer_clear(&input);
    }
    assert_true(counts[ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8] > 0);
    assert_int_equal(counts[ISOLET_ISOLATED_OK] + counts[ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8], 6000);
}

static void damaged_inputs_are_read_or_refused(void **unused)
{
    (void)unused;
    static const char sound[] =
        "{\"args\":[\"\\ud83d\\ude00\\udc00\"],\"files\":{\"数据/../响应/\\ud800\":\"甲\\n\",\"7\":\"\"}}";
    static const char *const programs[] = {"(module (func (export \"_start\")))",
                                           "(module (import \"wasi_snapshot_preview1\" \"sched_yield\" (func "
                                           "(result i32))) (func (export \"_start\")))"};
    uint64_t state = 4;
    for (size_t program = 0; program < COUNT_OF(programs); program++) {
        isolet_isolated_options options = call_of(programs[program]);
        size_t counts[ISOLET_ISOLATED_HOST_FAILURE + 1] = {0};
        for (int i = 0; i < 3000; i++) {
            char input[sizeof sound];
            memcpy(input, sound, sizeof sound);
            input[random_below(&state, sizeof sound)] = PICK(&state, "\"\\u/.d0{[,\xed\xff");
            options.input =
                (isolet_bytes){input, i % 4 ? sizeof sound - 1 : random_below(&state, sizeof sound)};
            tally(options, counts);
        }
        assert_true(counts[ISOLET_ISOLATED_OK] > 100);
        assert_true(counts[ISOLET_ISOLATED_INPUT_NOT_JSON] > 100);
    }
}

static void await_slice(isolet_run *run)
{
    isolet_event event;
    do {
        assert_works(isolet_run_next(run, &event));
        isolet_run_sleep(run, event.timeout);
    } while (event.type == ISOLET_EVENT_WAIT);
    assert_int_equal(event.type, ISOLET_EVENT_SLICE);
}

static void a_run_may_be_dropped_while_it_compiles_or_computes(void **unused)
{
    (void)unused;
    isolet_isolated_options options = call_of("(module (func (export \"_start\") (loop (br 0))))");
    isolet_event event;
    isolet_run_free(begun(options));
    isolet_run *run = begun(options);
    assert_works(isolet_run_next(run, &event));
    assert_int_equal(event.type, ISOLET_EVENT_WAIT);
    assert_null(isolet_isolated_result(run));
    isolet_run_free(run);
    run = begun(options);
    await_slice(run);
    isolet_run_free(run);
    options.cpu = 0.01;
    assert_reply(begun(options), ISOLET_ISOLATED_CPU_LIMIT, "CPU");
}

static void a_checkpoint_fails_five_seconds_after_the_start(void **unused)
{
    (void)unused;
    isolet_run *run = begun(call_of("(module (import \"yuyan:browser/v1\" \"check\" (func $check))"
                                    "(func (export \"_start\") (loop (call $check) (br 0))))"));
    await_slice(run);
    ((struct yuyan *)run)->instantiated -= INT64_C(5000000000);
    assert_reply(run, ISOLET_ISOLATED_OK, "\"exitCode\":1,\"error\":\"Wasm 执行超过时限\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_call_gives_a_code_and_a_text),
        cmocka_unit_test(the_reply_has_the_key_of_the_cache),
        cmocka_unit_test(empty_arguments_may_be_null),
        cmocka_unit_test(a_run_may_be_dropped_while_it_compiles_or_computes),
        cmocka_unit_test(primitives_take_any_operands),
        cmocka_unit_test(damaged_inputs_are_read_or_refused),
        cmocka_unit_test(a_checkpoint_fails_five_seconds_after_the_start),
    };
    assert_works(isolet_engine_new(NULL, &engine));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    isolet_engine_free(engine);
    return failed;
}
