/* The files of an isolated run. A guest chooses the paths and could make a hash collide, so they are kept in
 * a balanced tree. That also keeps a folder's files together. */
#include "program/flat_files.h"

#include "fs/name.h"
#include "os/lacking.h"
#include "program/javascript.h"

#include <search.h>
#include <stdlib.h>

/* What a file costs beside its path and content. */
enum { FILE_OVERHEAD = 192 };

void flat_init(struct flat_files *files)
{
    *files = (struct flat_files){.time = 1};
    TAILQ_INIT(&files->in_order);
}

static void free_file(void *node)
{
    struct flat_file *file = node;
    free((char *)file->content.data);
    free(file);
}

void flat_clear(struct flat_files *files)
{
    tdestroy(files->by_path, free_file);
    flat_init(files);
}

void flat_normalise(isolet_bytes path, struct buffer *out)
{
    buffer_truncate(out, 0);
    while (path.size && !out->status) {
        isolet_bytes part = path_take_name(&path);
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

bool flat_is_returned(isolet_bytes path)
{
    return has_prefix(path, LITERAL("/数据/")) || has_prefix(path, LITERAL("/响应/"));
}

/* A file starts with its path, so this compares files too. */
static int compare_bytes(const void *left, const void *right)
{
    return name_compare(*(const isolet_bytes *)left, *(const isolet_bytes *)right);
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

struct flat_file *flat_find(const struct flat_files *files, isolet_bytes path)
{
    struct flat_file **found = tfind(&path, &files->by_path, compare_bytes);
    return found ? *found : NULL;
}

static uint64_t path_cost(isolet_bytes path)
{
    return FILE_OVERHEAD + 2 * path.size;
}

static struct flat_file *add_flat_file(struct flat_files *files, isolet_bytes path)
{
    struct flat_file *file = calloc(1, sizeof *file + 2 * path.size + 1);
    if (!file)
        return NULL;
    char *text = (char *)(file + 1);
    file->path = (isolet_bytes){memcpy(text, path.data, path.size), path.size};
    file->shown = (isolet_bytes){memcpy(text + path.size, path.data, path.size), path.size};
    js_repair_surrogates(text + path.size, path.size);
    if (!tsearch(file, &files->by_path, compare_bytes)) {
        free(file);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&files->in_order, file, link);
    files->path_bytes += path_cost(path);
    return file;
}

enum flat_status flat_write(struct flat_files *files, isolet_bytes path, struct buffer *content)
{
    struct flat_file *file = flat_find(files, path);
    uint64_t total = files->content_bytes - (file ? file->content.size : 0) + content->size;
    if (total > FLAT_CONTENT_MAX)
        return FLAT_CONTENT_FULL;
    if (!file && files->path_bytes + path_cost(path) > FLAT_PATHS_MAX)
        return FLAT_PATHS_FULL;
    /* Spare capacity would be memory that the quota does not count. */
    char *data = content->status ? NULL : realloc(content->data, content->size + 1);
    if (!data)
        return FLAT_NOMEM;
    content->data = data;
    content->capacity = content->size;
    file = file ? file : add_flat_file(files, path);
    if (!file)
        return FLAT_NOMEM;
    free((char *)file->content.data);
    file->content = buffer_bytes(content);
    file->time = ++files->time;
    files->content_bytes = total;
    *content = BUFFER(content->ceiling);
    return FLAT_OK;
}

void flat_delete(struct flat_files *files, isolet_bytes path)
{
    struct flat_file *file = flat_find(files, path);
    if (!file)
        return;
    tdelete(file, &files->by_path, compare_bytes);
    TAILQ_REMOVE(&files->in_order, file, link);
    files->content_bytes -= file->content.size;
    files->path_bytes -= path_cost(file->path);
    free_file(file);
}

bool flat_has_folder(const struct flat_files *files, isolet_bytes path)
{
    isolet_bytes folder = as_folder(path);
    return tfind(&folder, &files->by_path, compare_folder) != NULL;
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

void flat_list(const struct flat_files *files, isolet_bytes path, struct buffer *names)
{
    isolet_bytes folder = as_folder(path);
    void *seen = NULL;
    const struct flat_file *file = NULL;
    TAILQ_FOREACH(file, &files->in_order, link)
    {
        if (compare_folder(&folder, file) != 0)
            continue;
        isolet_bytes below = skip_bytes(file->path, folder.size + 1), name = path_take_name(&below);
        if (name.size && add_name(&seen, name, names))
            buffer_put(names, &(isolet_bytes){file->shown.data + folder.size + 1, name.size}, sizeof name);
    }
    tdestroy(seen, free);
}
