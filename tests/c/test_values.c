/* The values of tests/values.json, which the SDKs are held to as well, out of a guest and into one. */
#include "runs.h"

#include <stdio.h>
#include <stdlib.h>
#include <yyjson.h>

static isolet_engine *engine;
static yyjson_val *vectors;

static const char *text_at(yyjson_val *object, const char *name)
{
    return yyjson_get_str(yyjson_obj_get(object, name));
}

/* `x` is the input, if there is one. */
static isolet_run *run_with(const char *expression, const char *x)
{
    char source[1024];
    char inputs[1024];
    assert_true(snprintf(source, sizeof source, "%s%s", text_at(vectors, "prelude"), expression) < 1024);
    assert_true(snprintf(inputs, sizeof inputs, "{\"x\":%s}", x) < 1024);
    isolet_run_options options = options_for(source);
    options.inputs = isolet_text(inputs);
    return finished(started(engine, options));
}

static void each_is_written_as_its_json_and_read_back(void **state)
{
    yyjson_arr_iter values = yyjson_arr_iter_with(yyjson_obj_get(vectors, "values"));
    (void)state;
    assert_true(values.max > 40);
    for (yyjson_val *value; (value = yyjson_arr_iter_next(&values));) {
        char comparison[256];
        (void)snprintf(comparison, sizeof comparison, "repr(x) == repr(%s)", text_at(value, "python"));
        assert_value(run_with(text_at(value, "python"), "null"), text_at(value, "json"));
        assert_value(run_with(comparison, text_at(value, "json")), "true");
    }
}

static void a_wrong_tag_is_refused(void **state)
{
    yyjson_arr_iter refused = yyjson_arr_iter_with(yyjson_obj_get(vectors, "refused"));
    (void)state;
    assert_true(refused.max > 5);
    for (yyjson_val *value; (value = yyjson_arr_iter_next(&refused));) {
        char json[256];
        char *content = yyjson_val_write(yyjson_obj_get(value, "content"), 0, NULL);
        (void)snprintf(json, sizeof json, "{\"$py:%s\":%s}", text_at(value, "tag"), content);
        free(content);
        isolet_run *run = run_with("x", json);
        assert_bytes(isolet_run_result(run)->error_type, "ValueError");
        isolet_run_free(run);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_is_written_as_its_json_and_read_back),
        cmocka_unit_test(a_wrong_tag_is_refused),
    };
    yyjson_doc *document = yyjson_read_file(SOURCE_DIR "/tests/values.json", 0, NULL, NULL);
    vectors = yyjson_doc_get_root(document);
    assert_works(isolet_engine_new(NULL, &engine));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    isolet_engine_free(engine);
    yyjson_doc_free(document);
    return failed;
}
