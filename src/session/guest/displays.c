/* Checks each bundle that a guest shows, so that no reader has to: every member is a media type, and has the
 * one form that docs/results.md gives for that type. */
#include "session/guest/displays.h"

#include "base/json.h"

#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define TYPE_LETTERS BASE64 ".-_"

enum { TYPE_MAX = 127 };

static bool is_media_type(yyjson_val *key)
{
    const char *name = yyjson_get_str(key);
    size_t size = yyjson_get_len(key);
    return size <= TYPE_MAX && strspn(name, TYPE_LETTERS) == size && strchr(name, '/');
}

static bool is_binary(const char *type)
{
    static const char *const types[] = {"image/png", "image/jpeg", "image/gif", "image/webp",
                                        "application/pdf"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(type, types[i]) == 0)
            return true;
    return false;
}

static bool is_bytes(yyjson_val *content)
{
    yyjson_val *base64 = yyjson_obj_size(content) == 1 ? yyjson_obj_get(content, "$py:bytes") : NULL;
    if (!yyjson_is_str(base64))
        return false;
    const char *text = yyjson_get_str(base64);
    size_t digits = strspn(text, BASE64);
    size_t padding = strspn(text + digits, "=");
    return digits + padding == yyjson_get_len(base64) && padding <= 2 && (digits + padding) % 4 == 0;
}

static bool is_member(yyjson_val *key, yyjson_val *content)
{
    if (!is_media_type(key))
        return false;
    const char *type = yyjson_get_str(key);
    size_t size = yyjson_get_len(key);
    if (size > strlen("json") && strcmp(type + size - strlen("json"), "json") == 0)
        return true;
    return is_binary(type) ? is_bytes(content) : yyjson_is_str(content);
}

static isolet_status check_bundle(isolet_bytes text)
{
    yyjson_doc *document = yyjson_read(text.data, text.size, YYJSON_READ_BIGNUM_AS_RAW);
    if (!document)
        return ISOLET_E_NOMEM;
    bool is_bundle = yyjson_is_obj(yyjson_doc_get_root(document));
    yyjson_obj_iter members = yyjson_obj_iter_with(yyjson_doc_get_root(document));
    while (is_bundle && yyjson_obj_iter_has_next(&members)) {
        yyjson_val *key = yyjson_obj_iter_next(&members);
        is_bundle = is_member(key, yyjson_obj_iter_get_val(key));
    }
    yyjson_doc_free(document);
    return is_bundle ? ISOLET_OK : ISOLET_E_ARGUMENT;
}

isolet_status displays_check(isolet_bytes text)
{
    isolet_bytes bundle;
    bool has_repeats = false;
    TRY(json_split(text, &bundle, 1, &has_repeats));
    return has_repeats ? ISOLET_E_ARGUMENT : check_bundle(bundle);
}

isolet_status displays_add(isolet_run *run, isolet_bytes text)
{
    struct buffer *all = &run->displays;
    all->ceiling = run->limits.message;
    if (all->size)
        all->data[all->size - 1] = ',';
    size_t skipped = all->size > 0;
    buffer_put(all, text.data + skipped, text.size - skipped);
    run->result.displays = buffer_bytes(all);
    return all->status ? ISOLET_E_NOMEM : ISOLET_OK;
}
