/* The JSON of the command and the service. The input is a guest's output, the content of its file and, if the
 * library would take it, its value, its displays and its call. Whatever it holds, the result is one line of
 * JSON with the members that it should have, each once, and each says what the guest said. */
#include "base/base.h"
#include "base/json.h"
#include "target.h"
#include "wire/read.h"
#include "wire/write.h"

static yyjson_doc *must_parse(isolet_bytes text)
{
    yyjson_doc *document = yyjson_read(text.data, text.size, YYJSON_READ_NUMBER_AS_RAW);
    assert_non_null(document);
    return document;
}

/* `shown` is `given`, with each tuple below the top as an array. */
static void assert_shows(yyjson_val *shown, yyjson_val *given)
{
    yyjson_val *key = NULL;
    yyjson_val *item = NULL;
    size_t index = 0;
    size_t count = 0;
    assert_int_equal(yyjson_get_type(shown), yyjson_get_type(given));
    assert_true(yyjson_is_ctn(given) ? yyjson_get_len(shown) == yyjson_get_len(given)
                                     : yyjson_equals(shown, given));
    yyjson_arr_iter items = yyjson_arr_iter_with(given);
    yyjson_obj_iter members = yyjson_obj_iter_with(given);
    for (count = yyjson_is_ctn(given) ? yyjson_get_len(given) : 0; index < count; index++) {
        key = yyjson_obj_iter_next(&members);
        item = key ? yyjson_obj_iter_get_val(key) : yyjson_arr_iter_next(&items);
        yyjson_val *tuple = yyjson_obj_size(item) == 1 ? yyjson_obj_get(item, "$py:tuple") : NULL;
        assert_shows(key ? yyjson_obj_getn(shown, yyjson_get_str(key), yyjson_get_len(key))
                         : yyjson_arr_get(shown, index),
                     yyjson_is_arr(tuple) ? tuple : item);
    }
}

static void assert_is(yyjson_val *shown, isolet_bytes given)
{
    yyjson_doc *document = must_parse(given);
    assert_shows(shown, yyjson_doc_get_root(document));
    yyjson_doc_free(document);
}

static void assert_safe_line(isolet_bytes line)
{
    static const char *const risks[] = {"\n",       "\r",       "\x1b",   "\x7f",
                                        "\xc2\x85", "\xc2\x9b", "\u2028", "\u2029"};
    for (size_t i = 0; i < COUNT_OF(risks); i++)
        assert_null(memmem(line.data, line.size, risks[i], strlen(risks[i])));
}

static void keep_piece(void *buffer, const char *piece, size_t size)
{
    buffer_put(buffer, piece, size);
}

static void note_failure(void *buffer)
{
    ((struct buffer *)buffer)->status = ISOLET_E_NOMEM;
}

static void check(const isolet_result *result, isolet_bytes input)
{
    const isolet_call *call = result->calls[0];
    struct buffer out = TRUSTED_BUFFER;
    isolet_bytes line;
    bool has_repeats = true;
    buffer_put_bytes(&out, LITERAL("[{"));
    result_put_members((struct sink){keep_piece, note_failure, &out}, result);
    buffer_put_bytes(&out, LITERAL("}]"));
    assert_ok(out.status);
    assert_ok(json_split(buffer_bytes(&out), &line, 1, &has_repeats));
    assert_false(has_repeats);
    assert_safe_line(line);

    yyjson_doc *document = must_parse(line);
    yyjson_val *root = yyjson_doc_get_root(document);
    yyjson_val *shown_call = yyjson_arr_get_first(yyjson_obj_get(root, "calls"));
    yyjson_val *content = yyjson_obj_get(yyjson_obj_get(root, "files"), "file");
    assert_int_equal(yyjson_obj_size(root), 14);
    assert_int_equal(yyjson_obj_size(shown_call), 9);
    assert_true(yyjson_is_true(yyjson_obj_get(root, "ok")));
    assert_true(yyjson_equals_str(yyjson_obj_get(shown_call, "name"), call->name));
    assert_is(yyjson_obj_get(root, "value"), result->value);
    assert_is(yyjson_obj_get(root, "displays"), result->displays);
    assert_is(yyjson_obj_get(shown_call, "args"), call->args);
    assert_is(yyjson_obj_get(shown_call, "kwargs"), call->kwargs);
    assert_int_equal(yyjson_is_str(content), utf8_is_valid(input));
    if (utf8_is_valid(input)) {
        assert_true(bytes_equal(json_bytes(content), input));
        assert_true(bytes_equal(json_bytes(yyjson_obj_get(root, "stdout")), input));
    }
    yyjson_doc_free(document);
    buffer_clear(&out);
}

FUZZ_TARGET
{
    isolet_bytes parts[3];
    bool has_repeats = false;
    isolet_call call = {.name = "lookup", .args = LITERAL("[]"), .kwargs = LITERAL("{}")};
    isolet_result result = {.value = LITERAL("null"),
                            .displays = LITERAL("[]"),
                            .out = input,
                            .files = &(isolet_file){"file", input},
                            .file_count = 1,
                            .calls = (const isolet_call *[]){&call},
                            .call_count = 1,
                            .stats = &(isolet_stats){0}};
    if (json_split(input, parts, 3, &has_repeats) == ISOLET_OK && !has_repeats) {
        result.value = result.displays = input;
        call.args = parts[1];
        call.kwargs = parts[2];
    }
    check(&result, input);
}
