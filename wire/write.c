/* Writes results, calls and limits as JSON.
 *
 * Nothing that a guest wrote is pasted in as text. Its strings are escaped, and its JSON is parsed and
 * written anew from the tree, so it cannot reach outside its own value or start a second line. */
#include "wire/write.h"

#include "base/base.h"
#include "wire/limits.h"
#include "wire/read.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- The sink ---- */

static void sink_text(struct sink out, const char *text)
{
    out.put(out.context, text, strlen(text));
}

/* Only for a few numbers and names of our own. */
__attribute__((format(printf, 2, 3))) static void sink_printf(struct sink out, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (size >= 0 && size < (int)sizeof text)
        out.put(out.context, text, (size_t)size);
    else
        out.starve(out.context);
}

/* Text is escaped a piece at a time, so that a large file never has a second, larger copy. */
enum { PIECE = 4096, ESCAPE_MAX = 6, GROWTH_ALLOWED = 256 << 10 };

/* Gathers small tokens, since each call of a sink has a cost of its own. */
struct gatherer {
    const struct sink *out; /* NULL only counts */
    size_t total, used;
    char waiting[2 * PIECE * ESCAPE_MAX];
};

static void start_writing(struct gatherer *writer, const struct sink *out)
{
    writer->out = out;
    writer->total = writer->used = 0;
}

static void flush(struct gatherer *writer)
{
    if (writer->out)
        writer->out->put(writer->out->context, writer->waiting, writer->used);
    writer->used = 0;
}

static void put(struct gatherer *writer, const char *bytes, size_t size)
{
    if (size > sizeof writer->waiting - writer->used)
        flush(writer);
    writer->total += size;
    if (size <= sizeof writer->waiting) {
        memcpy(writer->waiting + writer->used, bytes, size);
        writer->used += size;
    } else if (writer->out) {
        writer->out->put(writer->out->context, bytes, size);
    }
}

/* ---- Strings ---- */

/* The length of the UTF-8 character at `at`, if JSON allows it in a string but a terminal obeys it or a
 * reader takes it for the end of a line; otherwise 0. */
static size_t risky_length(const unsigned char *at)
{
    if (at[0] == 0xc2)
        return at[1] < 0xa0 ? 2 : 0;
    if (at[0] == 0xe2)
        return at[1] == 0x80 && (at[2] | 1) == 0xa9 ? 3 : 0;
    return at[0] == 0x7f;
}

/* `text` is UTF-8 that is JSON or part of it, where such characters can only be inside a string. */
static void put_escaping_risks(struct gatherer *writer, const char *text, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *bytes = (const unsigned char *)text;
    size_t copied = 0;
    for (size_t i = 0; i < size; i++) {
        size_t length = bytes[i] < 0x7f ? 0 : risky_length(bytes + i);
        if (!length)
            continue;
        unsigned low = length == 3 ? bytes[i + 2] & 0x3fU : bytes[i + length - 1];
        put(writer, text + copied, i - copied);
        put(writer, length == 3 ? "\\u20" : "\\u00", 4);
        put(writer, (char[]){digits[low >> 4], digits[low & 15]}, 2);
        copied = i + length;
    }
    put(writer, text + copied, size - copied);
}

/* Takes the next piece off `text`, without cutting a character. */
static isolet_bytes take_piece(isolet_bytes *text)
{
    size_t size = text->size < PIECE ? text->size : PIECE;
    while (size < text->size && size < PIECE + 3 && (text->data[size] & 0xc0) == 0x80)
        size++;
    isolet_bytes piece = {text->data, size};
    *text = (isolet_bytes){text->data + size, text->size - size};
    return piece;
}

/* The codec writes the digits of an escape in lower case, and yyjson in upper case. */
static void lower_escapes(char *text)
{
    for (char *at = strchr(text, '\\'); at; at = strchr(at + 2, '\\'))
        for (int digit = 2; at[1] == 'u' && digit < ESCAPE_MAX; digit++)
            at[digit] = (char)tolower((unsigned char)at[digit]);
}

/* Writes it without quotes. False if it is not UTF-8 and `flags` do not allow that. */
static bool put_piece(struct gatherer *writer, isolet_bytes piece, yyjson_write_flag flags)
{
    char pool[(PIECE + 64) * ESCAPE_MAX];
    yyjson_alc allocator;
    yyjson_mut_val string = {0};
    size_t size;
    yyjson_alc_pool_init(&allocator, pool, sizeof pool);
    yyjson_mut_set_strn(&string, piece.data, piece.size);
    char *quoted = yyjson_mut_val_write_opts(&string, flags, &allocator, &size, NULL);
    if (!quoted)
        return false;
    lower_escapes(quoted);
    put_escaping_risks(writer, quoted + 1, size - 2);
    return true;
}

static void put_string(struct gatherer *writer, isolet_bytes text)
{
    put(writer, "\"", 1);
    while (text.size) {
        isolet_bytes piece = take_piece(&text);
        if (!put_piece(writer, piece, 0))
            put_piece(writer, piece, YYJSON_WRITE_ESCAPE_UNICODE | YYJSON_WRITE_ALLOW_INVALID_UNICODE);
    }
    put(writer, "\"", 1);
}

void json_put_string(struct sink out, isolet_bytes text)
{
    struct gatherer writer;
    start_writing(&writer, &out);
    put_string(&writer, text);
    flush(&writer);
}

/* ---- Parsed trees ---- */

static void put_scalar(struct gatherer *writer, yyjson_val *value)
{
    const char *word = yyjson_is_null(value) ? "null" : yyjson_is_true(value) ? "true" : "false";
    if (yyjson_is_str(value))
        put_string(writer, json_bytes(value));
    else if (yyjson_is_raw(value))
        put(writer, yyjson_get_raw(value), yyjson_get_len(value));
    else
        put(writer, word, strlen(word));
}

/* An array or object that is being written. An object's names and values count alike. */
struct container {
    size_t written, count;
    bool is_object;
};

static bool is_tuple(yyjson_val *value)
{
    return yyjson_obj_size(value) == 1 && yyjson_is_arr(yyjson_obj_get(value, "$py:tuple"));
}

/* Frees the stack if it cannot make it larger. */
static bool grow(struct container **levels, size_t *room)
{
    *room = 2 * *room + 16;
    struct container *larger = realloc(*levels, *room * sizeof *larger);
    if (!larger)
        free(*levels);
    *levels = larger;
    return larger != NULL;
}

/* A document's values lie in the order of their text, so this needs no recursion, however deep they are.
 * A tuple becomes an array if it is inside at least `tuples_from` containers. False if memory runs out. */
static bool put_tree(struct gatherer *writer, yyjson_val *value, size_t tuples_from)
{
    struct container *levels = NULL;
    size_t depth = 0;
    size_t room = 0;
    do {
        struct container *around = depth ? &levels[depth - 1] : NULL;
        if (around && around->written++)
            put(writer, around->is_object && around->written % 2 == 0 ? ":" : ",", 1);
        if (depth >= tuples_from && is_tuple(value))
            value += 2;
        if (yyjson_is_ctn(value)) {
            bool is_object = yyjson_is_obj(value);
            if (depth == room && !grow(&levels, &room))
                return false;
            levels[depth++] = (struct container){0, yyjson_get_len(value) * (is_object ? 2 : 1), is_object};
            put(writer, is_object ? "{" : "[", 1);
        } else {
            put_scalar(writer, value);
        }
        for (; depth && levels[depth - 1].written == levels[depth - 1].count; depth--)
            put(writer, levels[depth - 1].is_object ? "}" : "]", 1);
        value++;
    } while (depth);
    free(levels);
    return true;
}

/* The library has parsed this text in the same way, so only a lack of memory can make that fail here. */
static void rewrite(struct sink out, isolet_bytes json, size_t tuples_from)
{
    struct gatherer writer;
    yyjson_doc *document = yyjson_read(json.data, json.size, YYJSON_READ_NUMBER_AS_RAW);
    start_writing(&writer, &out);
    if (document && put_tree(&writer, yyjson_doc_get_root(document), tuples_from))
        flush(&writer);
    else
        out.starve(out.context);
    yyjson_doc_free(document);
}

void json_put_text(struct sink out, isolet_bytes json)
{
    struct gatherer writer;
    start_writing(&writer, &out);
    put_escaping_risks(&writer, json.data, json.size);
    flush(&writer);
}

void json_put_value(struct sink out, isolet_bytes value)
{
    rewrite(out, value, 0);
}

void json_put_arguments(struct sink out, isolet_bytes arguments)
{
    rewrite(out, arguments.size ? arguments : bytes_from("null"), 1);
}

void json_put_parsed(struct sink out, yyjson_val *value)
{
    size_t size;
    char *text = yyjson_val_write(value, 0, &size);
    if (text)
        out.put(out.context, text, size);
    else
        out.starve(out.context);
    free(text);
}

/* ---- Bytes ---- */

void base64_put(struct sink out, isolet_bytes content)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const unsigned char *bytes = (const unsigned char *)content.data;
    char text[4 * PIECE];
    size_t used = 0;
    for (size_t at = 0; at < content.size; at += 3) {
        size_t left = content.size - at;
        unsigned group =
            bytes[at] << 16 | (left > 1 ? bytes[at + 1] << 8 : 0) | (left > 2 ? bytes[at + 2] : 0);
        text[used++] = digits[group >> 18];
        text[used++] = digits[group >> 12 & 63];
        text[used++] = (char)(left > 1 ? digits[group >> 6 & 63] : '=');
        text[used++] = (char)(left > 2 ? digits[group & 63] : '=');
        if (used == sizeof text || left <= 3) {
            out.put(out.context, text, used);
            used = 0;
        }
    }
}

void json_put_base64(struct sink out, isolet_bytes content)
{
    sink_text(out, "\"");
    base64_put(out, content);
    sink_text(out, "\"");
}

/* A control character takes six bytes as JSON, so a file with very many of them does not pass for text. */
static bool is_text(isolet_bytes content)
{
    struct gatherer counter;
    start_writing(&counter, NULL);
    for (isolet_bytes rest = content; rest.size;)
        if (!put_piece(&counter, take_piece(&rest), 0) ||
            counter.total > 2 * (content.size - rest.size) + GROWTH_ALLOWED)
            return false;
    return true;
}

void json_put_content(struct sink out, isolet_bytes content)
{
    if (is_text(content)) {
        json_put_string(out, content);
        return;
    }
    sink_text(out, "{\"" JSON_BYTES_TAG "\":");
    json_put_base64(out, content);
    sink_text(out, "}");
}

/* ---- Results, calls and limits ---- */

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void put_member(struct sink out, const char *start, isolet_bytes text)
{
    sink_text(out, start);
    json_put_string(out, text);
}

/* Whole microseconds print several times faster than a double. */
static void put_seconds(struct sink out, const char *start, double seconds)
{
    uint64_t micros = seconds > 0 ? (uint64_t)(seconds * 1e6) : 0;
    sink_printf(out, "%s%" PRIu64 ".%06" PRIu64, start, micros / 1000000, micros % 1000000);
}

void result_put_call(struct sink out, const isolet_call *call)
{
    put_member(out, "\"name\":", bytes_from(call->name));
    sink_text(out, ",\"args\":");
    json_put_arguments(out, call->args);
    sink_text(out, ",\"kwargs\":");
    json_put_arguments(out, call->kwargs);
}

void result_put_pending(struct sink out, const isolet_result *result)
{
    const char *separator = "";
    sink_text(out, "\"pending\":[");
    for (size_t i = 0; result->outcome == ISOLET_OUTCOME_PAUSED && i < result->call_count; i++) {
        if (result->calls[i]->state != ISOLET_CALL_OPEN)
            continue;
        sink_printf(out, "%s{\"id\":%" PRIu64 ",", separator, result->calls[i]->id);
        result_put_call(out, result->calls[i]);
        sink_text(out, "}");
        separator = ",";
    }
    sink_text(out, "]");
}

static void put_error(struct sink out, const isolet_result *result)
{
    if (result->outcome == ISOLET_OUTCOME_OK || result->outcome == ISOLET_OUTCOME_PAUSED) {
        sink_text(out, ",\"error\":null");
        return;
    }
    put_member(out, ",\"error\":{\"kind\":", bytes_from(isolet_outcome_name(result->outcome)));
    put_member(out, ",\"type\":", result->error_type);
    put_member(out, ",\"message\":", result->error_message);
    put_member(out, ",\"traceback\":", result->traceback);
    sink_text(out, "}");
}

static void put_files(struct sink out, const isolet_result *result)
{
    sink_text(out, ",\"files\":{");
    for (size_t i = 0; i < result->file_count; i++) {
        put_member(out, i ? "," : "", bytes_from(result->files[i].path));
        sink_text(out, ":");
        json_put_content(out, result->files[i].content);
    }
    sink_text(out, "},\"deleted\":[");
    for (size_t i = 0; i < result->deleted_count; i++)
        put_member(out, i ? "," : "", bytes_from(result->deleted[i]));
    sink_text(out, "]");
}

static void put_calls(struct sink out, const isolet_result *result)
{
    static const char *const states[] = {"open", "answered", "failed", "cancelled"};
    sink_text(out, ",\"calls\":[");
    for (size_t i = 0; i < result->call_count; i++) {
        const isolet_call *call = result->calls[i];
        sink_printf(out, "%s{\"id\":%" PRIu64 ",", i ? "," : "", call->id);
        result_put_call(out, call);
        sink_printf(out, ",\"state\":\"%s\",\"early\":%s,\"wasted\":%s", states[call->state],
                    boolean(call->early), boolean(call->wasted));
        put_seconds(out, ",\"start\":", call->start);
        put_seconds(out, ",\"end\":", call->end);
        sink_text(out, "}");
    }
    sink_text(out, "]");
}

static void put_stats(struct sink out, const isolet_stats *stats)
{
    put_seconds(out, ",\"stats\":{\"cpu\":", stats->cpu);
    put_seconds(out, ",\"wall\":", stats->wall);
    sink_printf(out,
                ",\"memory\":%" PRIu64 ",\"calls\":%" PRIu64 ",\"early_started\":%" PRIu64
                ",\"early_claimed\":%" PRIu64 ",\"early_wasted\":%" PRIu64 ",\"restore\":\"%s\"}",
                stats->memory, stats->calls, stats->early_started, stats->early_claimed, stats->early_wasted,
                isolet_restore_name(stats->restore));
}

void result_put_members(struct sink out, const isolet_result *result)
{
    sink_text(out,
              result->outcome == ISOLET_OUTCOME_OK ? "\"ok\":true,\"value\":" : "\"ok\":false,\"value\":");
    json_put_value(out, result->value);
    put_member(out, ",\"stdout\":", result->out);
    put_member(out, ",\"stderr\":", result->err);
    put_error(out, result);
    put_files(out, result);
    sink_text(out, ",\"displays\":");
    json_put_value(out, result->displays);
    sink_printf(out, ",\"truncated\":%s,\"value_is_repr\":%s,\"rolled_back\":%s,\"exit_code\":%" PRId64,
                boolean(result->truncated), boolean(result->value_is_repr), boolean(result->rolled_back),
                result->exit_code);
    if (result->warning.size)
        put_member(out, ",\"warning\":", result->warning);
    put_calls(out, result);
    put_stats(out, result->stats);
}

void result_put_refusal(struct sink out, const char *code, isolet_bytes message)
{
    put_member(out, "{\"error\":{\"code\":", bytes_from(code));
    put_member(out, ",\"message\":", message);
    sink_text(out, "}}");
}

void result_put_isolated(struct sink out, const isolet_isolated_reply *reply)
{
    if (reply->code == ISOLET_ISOLATED_OK)
        json_put_text(out, reply->text);
    else
        result_put_refusal(out, isolet_isolated_code_name(reply->code), reply->text);
}

void limits_put_lowered(struct sink out, const isolet_limits *limits, const isolet_limits *most)
{
    const char *separator = "";
    sink_text(out, "{");
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        if (!limit->operator_only && limit_value(limits, limit) < limit_value(most, limit)) {
            sink_printf(out, "%s\"%s\":%.17g", separator, limit->name, limit_value(limits, limit));
            separator = ",";
        }
    sink_text(out, "}");
}
