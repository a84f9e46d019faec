/* Writes and reads the journal. A record is its type, then some numbers, then some fields of bytes. A TURN
 * record's body holds all that the caller gave for that turn. Whatever is read here may be forged. */
#include "session/guest/journal.h"

#include "base/json.h"
#include "fs/fs.h"
#include "run/run.h"
#include "wasi/wasi.h"

#include <inttypes.h>

/* ---- Records ---- */

static const struct {
    uint8_t numbers, fields;
} shapes[] = {
    [RECORD_TURN] = {3, 3}, [RECORD_TICK] = {2, 0},    [RECORD_ANSWER] = {2, 1}, [RECORD_WAKE] = {2, 0},
    [RECORD_END] = {1, 0},  [RECORD_FAILURE] = {1, 2}, [RECORD_LIMITS] = {0, 1}, [RECORD_SIGHT] = {0, 2},
};

void journal_put(struct buffer *journal, const struct record *record)
{
    if (!journal)
        return;
    buffer_put_number(journal, record->type);
    for (size_t i = 0; i < shapes[record->type].numbers; i++)
        buffer_put_number(journal, record->numbers[i]);
    for (size_t i = 0; i < shapes[record->type].fields; i++)
        buffer_put_field(journal, record->fields[i]);
}

size_t cursor_peek(const struct cursor *cursor, struct record *record)
{
    const struct buffer *journal = cursor->journal;
    *record = (struct record){.type = cursor->at < journal->size ? RECORD_BROKEN : RECORD_NONE};
    if (record->type == RECORD_NONE)
        return cursor->at;
    struct reader reader = {{journal->data + cursor->at, journal->size - cursor->at}, false};
    uint64_t type = reader_number(&reader);
    if (type == RECORD_NONE || type >= RECORD_BROKEN)
        return cursor->at;
    for (size_t i = 0; i < shapes[type].numbers; i++)
        record->numbers[i] = reader_number(&reader);
    for (size_t i = 0; i < shapes[type].fields; i++)
        record->fields[i] = reader_field(&reader);
    if (!reader.failed)
        record->type = (enum record_type)type;
    return journal->size - reader.rest.size;
}

/* ---- The body of a TURN record ---- */

/* One number holds these. `returns` takes two bits. MODE_MORE says that stdin and the surroundings follow the
 * files. */
enum {
    MODE_FILE = 1,
    MODE_RETURNS = 2,
    MODE_FRAMES = 8,
    MODE_WIDE = 16,
    MODE_MORE = 32,
    MODE_NETWORK = 64,
    MODE_DELETES = 128,
    MODE_DISPLAY = 256, /* in place of those of `returns` */
};

static isolet_status check_size(const char *what, uint64_t size, const isolet_limits *limits)
{
    if (size <= limits->message)
        return ISOLET_OK;
    return fail(ISOLET_E_LIMIT, "%s %" PRIu64 " bytes, past the message limit of %" PRIu64, what, size,
                limits->message);
}

isolet_status turn_check_source(uint64_t size, const isolet_limits *limits)
{
    return check_size("the source is", size, limits);
}

static isolet_status check(const isolet_run_options *options, const isolet_limits *limits)
{
    if ((options->source.size && !options->source.data) || (options->arg_count && !options->args) ||
        (options->input.size && !options->input.data))
        return fail(ISOLET_E_ARGUMENT, "source.data, input.data or args is NULL, but its size is not 0");
    TRY(turn_check_source(options->source.size, limits));
    TRY(check_size("the inputs are", options->inputs.size, limits));
    TRY(check_size("stdin is", options->input.size, limits));
    if (options->inputs.size)
        TRY(json_check(options->inputs, YYJSON_TYPE_OBJ, "the inputs"));
    return wasi_check_files(options->files, options->file_count, limits->files);
}

static isolet_status put_args(struct buffer *body, const isolet_run_options *options, uint64_t limit)
{
    struct buffer args = BUFFER(limit);
    for (size_t i = 0; i < options->arg_count; i++) {
        buffer_put(&args, ",", i > 0);
        json_quote(&args, bytes_from(options->args[i]));
    }
    buffer_put_field(body, buffer_bytes(&args));
    isolet_status status = buffer_check(&args, "the list of arguments");
    buffer_clear(&args);
    return status;
}

isolet_status env_encode(const char *const *env, size_t count, struct buffer *out)
{
    for (size_t i = 0; i < count; i++) {
        isolet_bytes text = bytes_from(env ? env[i] : NULL);
        if (*text.data == '=' || !strchr(text.data, '=') || !utf8_is_valid(text))
            return fail(ISOLET_E_ARGUMENT,
                        "the option env must be NAME=value in UTF-8, which its entry %zu is not", i + 1);
        buffer_put(out, ",", out->size > 0);
        json_quote(out, text);
    }
    return buffer_check(out, "the environment");
}

static size_t size_of_surroundings(const struct surroundings *around)
{
    return around->env.size + around->mounts.size + around->receipts.size;
}

/* The arguments, the inputs, stdin and the source each have the `message` limit. */
size_t turn_size_max(const isolet_run_options *options, const struct surroundings *around,
                     const isolet_limits *limits)
{
    size_t paths_and_numbers = (size_t)(FS_ENTRIES_MAX + 1) * RUN_FILE_OVERHEAD;
    return buffer_bound(limits->files, 1,
                        4 * limits->message + size_of_surroundings(around) + bytes_from(options->name).size +
                            paths_and_numbers);
}

isolet_status turn_encode(struct buffer *body, const isolet_run_options *options,
                          const struct surroundings *around, const isolet_limits *limits, uint64_t number)
{
    const isolet_bytes more[] = {options->input, around->env, around->mounts, around->receipts};
    bool has_more = options->input.size || size_of_surroundings(around);
    TRY(check(options, limits));
    buffer_put_number(body, number);
    buffer_put_number(
        body,
        (options->flags & ISOLET_RUN_SOURCE_IS_FILE ? MODE_FILE : 0) |
            (options->returns == ISOLET_RETURNS_DISPLAY ? MODE_DISPLAY : options->returns * MODE_RETURNS) |
            (options->flags & ISOLET_RUN_FRAMES ? MODE_FRAMES : 0) |
            (options->flags & ISOLET_RUN_WIDE_MAXSIZE ? MODE_WIDE : 0) |
            (options->flags & ISOLET_RUN_DELETES_FILES ? MODE_DELETES : 0) | (has_more ? MODE_MORE : 0) |
            (around->has_network ? MODE_NETWORK : 0));
    limits_save(limits, body);
    buffer_put_field(body, bytes_from(options->name));
    TRY(put_args(body, options, limits->message));
    buffer_put_field(body, options->inputs);
    buffer_put_number(body, options->file_count);
    for (size_t i = 0; i < options->file_count; i++) {
        buffer_put_string(body, options->files[i].path);
        buffer_put_field(body, options->files[i].content);
    }
    for (size_t i = 0; has_more && i < COUNT_OF(more); i++)
        buffer_put_field(body, more[i]);
    buffer_put_bytes(body, options->source);
    return buffer_check(body, "the turn");
}

isolet_status turn_decode(isolet_bytes body, struct turn *turn)
{
    struct reader reader = {body, false};
    turn->files = BUFFER(FS_ENTRIES_MAX * sizeof(isolet_file));
    turn->number = reader_number(&reader);
    uint64_t modes = reader_number(&reader);
    turn->is_file = modes & MODE_FILE;
    turn->has_frames = modes & MODE_FRAMES;
    turn->is_wide = modes & MODE_WIDE;
    turn->deletes_files = modes & MODE_DELETES;
    turn->around.has_network = modes & MODE_NETWORK;
    turn->returns =
        modes & MODE_DISPLAY ? ISOLET_RETURNS_DISPLAY : (isolet_returns)(modes % MODE_FRAMES / MODE_RETURNS);
    turn->limits = limits_load(&reader, NULL);
    turn->name = reader_field(&reader);
    turn->args = reader_field(&reader);
    turn->inputs = reader_field(&reader);
    for (uint64_t count = reader_number(&reader); count && !reader.failed; count--) {
        isolet_file file = {.path = reader_string(&reader)};
        file.content = reader_field(&reader);
        buffer_put(&turn->files, &file, sizeof file);
    }
    isolet_bytes *more[] = {&turn->input, &turn->around.env, &turn->around.mounts, &turn->around.receipts};
    for (size_t i = 0; i < COUNT_OF(more); i++)
        *more[i] = modes & MODE_MORE ? reader_field(&reader) : LITERAL("");
    turn->source = reader.rest;
    if (reader.failed)
        return fail(ISOLET_E_SAVED, "a saved turn is cut short");
    return buffer_check(&turn->files, "the list of files");
}
