/* Checks, splits and quotes JSON with yyjson, and keeps no tree. */
#include "base/json.h"

#include <stdlib.h>

enum { SMALL_POOL = 4096, FEW_MEMBERS = 24 };

struct parsed {
    size_t size;
    yyjson_type type; /* YYJSON_TYPE_NONE on failure */
    yyjson_read_err error;
};

static int compare_names(const void *first, const void *second)
{
    const isolet_bytes *a = first;
    const isolet_bytes *b = second;
    return a->size == b->size ? memcmp(a->data, b->data, a->size) : a->size < b->size ? -1 : 1;
}

/* A few names are compared in pairs. Many are sorted, since a guest could choose them to collide in a table.
 */
static isolet_status find_repeated_name(yyjson_val *object, bool *found)
{
    isolet_bytes few[FEW_MEMBERS];
    size_t count = yyjson_obj_size(object);
    isolet_bytes *names = count <= FEW_MEMBERS ? few : malloc(count * sizeof *names);
    if (!names)
        return ISOLET_E_NOMEM;
    yyjson_val *key = unsafe_yyjson_get_first(object);
    for (size_t i = 0; i < count; i++, key = unsafe_yyjson_get_next(key + 1))
        names[i] = (isolet_bytes){unsafe_yyjson_get_str(key), unsafe_yyjson_get_len(key)};
    if (names != few)
        qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 1; i < count; i++)
        for (size_t earlier = names == few ? 0 : i - 1; earlier < i; earlier++)
            *found |= bytes_equal(names[earlier], names[i]);
    if (names != few)
        free(names);
    return ISOLET_OK;
}

/* A document's values lie one after another, so this needs no recursion. */
static isolet_status find_repeats(yyjson_doc *doc, bool *found)
{
    for (size_t i = 0; i < yyjson_doc_get_val_count(doc); i++)
        if (yyjson_obj_size(yyjson_doc_get_root(doc) + i) > 1)
            TRY(find_repeated_name(yyjson_doc_get_root(doc) + i, found));
    return ISOLET_OK;
}

/* Most messages are small, and are checked without touching the heap. `has_repeats` may be NULL. */
static struct parsed parse_json(isolet_bytes text, yyjson_read_flag flags, bool *has_repeats)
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
    if (has_repeats && find_repeats(doc, has_repeats) != ISOLET_OK)
        parsed = (struct parsed){.error.code = YYJSON_READ_ERROR_MEMORY_ALLOCATION};
    yyjson_doc_free(doc);
    return parsed;
}

static bool is_starved(const struct parsed *parsed)
{
    return parsed->type == YYJSON_TYPE_NONE && parsed->error.code == YYJSON_READ_ERROR_MEMORY_ALLOCATION;
}

isolet_status json_check(isolet_bytes text, yyjson_type type, const char *what)
{
    struct parsed parsed = parse_json(text, 0, NULL);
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

isolet_status json_split(isolet_bytes text, isolet_bytes *elements, size_t count, bool *has_repeats)
{
    struct reader reader = {text, false};
    *has_repeats = false;
    for (size_t i = 0; i < count; i++) {
        if (*reader_take(&reader, 1).data != (i ? ',' : '['))
            return ISOLET_E_ARGUMENT;
        struct parsed parsed = parse_json(reader.rest, YYJSON_READ_STOP_WHEN_DONE, has_repeats);
        if (is_starved(&parsed))
            return ISOLET_E_NOMEM;
        if (parsed.type == YYJSON_TYPE_NONE || *reader.rest.data <= ' ')
            return ISOLET_E_ARGUMENT;
        elements[i] = reader_take(&reader, parsed.size);
    }
    return bytes_equal(reader.rest, LITERAL("]")) ? ISOLET_OK : ISOLET_E_ARGUMENT;
}

void json_quote(struct buffer *buffer, isolet_bytes text)
{
    struct buffer repaired = BUFFER(3 * text.size); /* U+FFFD takes three bytes */
    if (!text.data || !utf8_is_valid(text)) {
        buffer_put_lossy(&repaired, text);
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
