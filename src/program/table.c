/* A guest chooses the paths, so they are kept in a balanced tree and not hashed. That also keeps a folder's
 * files together. */
#include "program/table.h"

#include "program/text.h"

#include <search.h>
#include <stdlib.h>

/* What a file costs beside its path and content. */
enum { FILE_OVERHEAD = 192 };

void table_init(struct table *table)
{
    *table = (struct table){.time = 1};
    TAILQ_INIT(&table->in_order);
}

static void free_file(void *node)
{
    struct table_file *file = node;
    free((char *)file->content.data);
    free(file);
}

void table_clear(struct table *table)
{
    tdestroy(table->by_path, free_file);
    table_init(table);
}

static isolet_bytes first_part(isolet_bytes path)
{
    const char *slash = memchr(path.data, '/', path.size);
    return (isolet_bytes){path.data, slash ? (size_t)(slash - path.data) : path.size};
}

void table_normalise(isolet_bytes path, struct buffer *out)
{
    buffer_truncate(out, 0);
    while (path.size && !out->status) {
        isolet_bytes part = first_part(path);
        path = text_from(path, part.size + (part.size < path.size));
        if (bytes_equal(part, LITERAL(".."))) {
            const char *slash = out->size ? memrchr(out->data, '/', out->size) : NULL;
            out->size = slash ? (size_t)(slash - out->data) : 0;
        } else if (part.size && !bytes_equal(part, LITERAL("."))) {
            buffer_put_bytes(out, LITERAL("/"));
            buffer_put_bytes(out, part);
        }
    }
    if (out->size == 0)
        buffer_put_bytes(out, LITERAL("/"));
}

bool table_is_returned(isolet_bytes path)
{
    return text_starts_with(path, LITERAL("/数据/")) || text_starts_with(path, LITERAL("/响应/"));
}

/* A file starts with its path, so this compares files too. */
static int compare_bytes(const void *left, const void *right)
{
    const isolet_bytes *a = left;
    const isolet_bytes *b = right;
    int order = memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

/* In the order of compare_bytes, but equal to every file below the folder. The root is the empty path here.
 */
static int compare_folder(const void *left, const void *right)
{
    const isolet_bytes *folder = left;
    const isolet_bytes *path = right;
    if (path->size <= folder->size) {
        int order = compare_bytes(folder, path);
        return order ? order : 1;
    }
    int order = memcmp(folder->data, path->data, folder->size);
    return order ? order : '/' - (uint8_t)path->data[folder->size];
}

static isolet_bytes as_folder(isolet_bytes path)
{
    return path.size == 1 ? LITERAL("") : path;
}

static struct table_file *find(const struct table *table, isolet_bytes path)
{
    struct table_file **found = tfind(&path, &table->by_path, compare_bytes);
    return found ? *found : NULL;
}

static uint64_t cost_of(isolet_bytes path)
{
    return FILE_OVERHEAD + 2 * path.size;
}

static struct table_file *add(struct table *table, isolet_bytes path)
{
    struct table_file *file = calloc(1, sizeof *file + 2 * path.size);
    if (!file)
        return NULL;
    char *text = (char *)(file + 1);
    file->path = (isolet_bytes){memcpy(text, path.data, path.size), path.size};
    file->shown = (isolet_bytes){memcpy(text + path.size, path.data, path.size), path.size};
    text_repair_surrogates(text + path.size, path.size);
    if (!tsearch(file, &table->by_path, compare_bytes)) {
        free(file);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&table->in_order, file, link);
    table->path_bytes += cost_of(path);
    return file;
}

enum table_status table_write(struct table *table, isolet_bytes path, struct buffer *content)
{
    struct table_file *file = find(table, path);
    uint64_t total = table->content_bytes - (file ? file->content.size : 0) + content->size;
    if (total > TABLE_CONTENT_MAX)
        return TABLE_CONTENT_FULL;
    if (!file && table->path_bytes + cost_of(path) > TABLE_PATHS_MAX)
        return TABLE_PATHS_FULL;
    /* Spare capacity would be memory that the quota does not count. */
    char *data = content->status ? NULL : realloc(content->data, content->size + 1);
    if (!data)
        return TABLE_NOMEM;
    content->data = data;
    content->capacity = content->size;
    file = file ? file : add(table, path);
    if (!file)
        return TABLE_NOMEM;
    free((char *)file->content.data);
    file->content = buffer_bytes(content);
    file->time = ++table->time;
    table->content_bytes = total;
    *content = BUFFER(content->ceiling);
    return TABLE_OK;
}

void table_delete(struct table *table, isolet_bytes path)
{
    struct table_file *file = find(table, path);
    if (!file)
        return;
    tdelete(file, &table->by_path, compare_bytes);
    TAILQ_REMOVE(&table->in_order, file, link);
    table->content_bytes -= file->content.size;
    table->path_bytes -= cost_of(file->path);
    free_file(file);
}

const struct table_file *table_find(const struct table *table, isolet_bytes path)
{
    return find(table, path);
}

bool table_has_folder(const struct table *table, isolet_bytes path)
{
    isolet_bytes folder = as_folder(path);
    return tfind(&folder, &table->by_path, compare_folder) != NULL;
}

/* True if `name` was not in the set. */
static bool add_name(void **set, isolet_bytes name, struct buffer *names)
{
    if (tfind(&name, set, compare_bytes))
        return false;
    isolet_bytes *kept = malloc(sizeof *kept);
    if (kept)
        *kept = name;
    if (kept && tsearch(kept, set, compare_bytes))
        return true;
    free(kept);
    names->status = ISOLET_E_NOMEM;
    return false;
}

void table_list(const struct table *table, isolet_bytes path, struct buffer *names)
{
    isolet_bytes folder = as_folder(path);
    void *seen = NULL;
    const struct table_file *file = NULL;
    TAILQ_FOREACH(file, &table->in_order, link)
    {
        if (compare_folder(&folder, file) != 0)
            continue;
        isolet_bytes name = first_part(text_from(file->path, folder.size + 1));
        if (name.size && add_name(&seen, name, names))
            buffer_put(names, &(isolet_bytes){file->shown.data + folder.size + 1, name.size}, sizeof name);
    }
    tdestroy(seen, free);
}
