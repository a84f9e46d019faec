#include "base/json.h"

#include "base/error.h"
#include "base/utf8.h"

#include <stdlib.h>

enum { SMALL_POOL = 4096 };

struct parsed {
    size_t size;
    yyjson_type type; /* YYJSON_TYPE_NONE on failure */
    yyjson_read_err error;
};

/* Most messages are small, and are checked without touching the heap. */
static struct parsed parse(isolet_bytes text, yyjson_read_flag flags)
{
    char pool[SMALL_POOL];
    yyjson_alc small;
    flags |= YYJSON_READ_NUMBER_AS_RAW;
    bool fits = text.size < sizeof pool && yyjson_read_max_memory_usage(text.size, flags) <= sizeof pool &&
                yyjson_alc_pool_init(&small, pool, sizeof pool);
    struct parsed parsed;
    yyjson_doc *doc =
        yyjson_read_opts((char *)text.data, text.size, flags, fits ? &small : NULL, &parsed.error);
    parsed.size = yyjson_doc_get_read_size(doc);
    parsed.type = yyjson_get_type(yyjson_doc_get_root(doc));
    yyjson_doc_free(doc);
    return parsed;
}

static bool is_starved(const struct parsed *parsed)
{
    return parsed->type == YYJSON_TYPE_NONE && parsed->error.code == YYJSON_READ_ERROR_MEMORY_ALLOCATION;
}

isolet_status json_check(isolet_bytes text, yyjson_type type, const char *what)
{
    struct parsed parsed = parse(text, 0);
    if (is_starved(&parsed))
        return fail_nomem();
    if (parsed.type == YYJSON_TYPE_NONE)
        return fail(ISOLET_E_ARGUMENT, "%s: not JSON: %s at byte %zu", what, parsed.error.msg,
                    parsed.error.pos);
    if (type != YYJSON_TYPE_NONE && parsed.type != type)
        return fail(ISOLET_E_ARGUMENT, "%s: must be a JSON %s", what,
                    type == YYJSON_TYPE_OBJ ? "object" : "array");
    return ISOLET_OK;
}

isolet_status json_split(isolet_bytes text, isolet_bytes *elements, size_t count)
{
    struct reader reader = {text, false};
    for (size_t i = 0; i < count; i++) {
        if (*reader_take(&reader, 1).data != (i ? ',' : '['))
            return ISOLET_E_ARGUMENT;
        struct parsed parsed = parse(reader.rest, YYJSON_READ_STOP_WHEN_DONE);
        if (is_starved(&parsed))
            return ISOLET_E_NOMEM;
        if (parsed.type == YYJSON_TYPE_NONE || *reader.rest.data <= ' ')
            return ISOLET_E_ARGUMENT;
        elements[i] = reader_take(&reader, parsed.size);
    }
    return bytes_equal(reader.rest, LITERAL("]")) ? ISOLET_OK : ISOLET_E_ARGUMENT;
}

void json_put_string(struct buffer *buffer, isolet_bytes text)
{
    struct buffer repaired = BUFFER(SIZE_MAX);
    if (!text.data || !utf8_is_valid(text)) {
        utf8_put_lossy(&repaired, text);
        text = buffer_bytes(&repaired);
    }
    yyjson_mut_val value = {0};
    yyjson_mut_set_strn(&value, text.data, text.size);
    size_t size = 0;
    char *written = repaired.status ? NULL : yyjson_mut_val_write(&value, 0, &size);
    if (written)
        buffer_put(buffer, written, size);
    else if (!buffer->status)
        buffer->status = ISOLET_E_NOMEM;
    free(written);
    buffer_clear(&repaired);
}
