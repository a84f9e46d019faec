/* Names and paths, as the archive and the writable tree both have them. */
#pragma once

#include "base/base.h"

/* The longest of each, in bytes without a NUL. */
enum { FS_NAME_MAX = 255, FS_PATH_MAX = 4095 };

static inline int name_compare(isolet_bytes a, isolet_bytes b)
{
    int order = memcmp(a.data, b.data, size_min(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool name_is_dots(isolet_bytes name)
{
    return bytes_equal(name, LITERAL(".")) || bytes_equal(name, LITERAL(".."));
}

/* Whether a folder could hold an entry of this name, whatever its encoding. */
static inline bool name_is_valid(isolet_bytes name)
{
    return name.size && name.size <= FS_NAME_MAX && !name_is_dots(name) &&
           !memchr(name.data, '/', name.size) && !memchr(name.data, '\0', name.size);
}

/* What follows `top` in `path`, if that is `top` or below it; otherwise NULL. An empty `top` holds every
 * relative path. */
static inline const char *path_below(const char *top, const char *path)
{
    size_t size = strlen(top);
    if (size == 0)
        return *path == '/' ? NULL : path;
    if (strncmp(top, path, size) != 0 || (path[size] && path[size] != '/'))
        return NULL;
    return path + size + (path[size] == '/');
}

/* Makes a path relative if it is in the working directory, under either of its names. */
static inline const char *path_in_workspace(const char *path)
{
    return path_below("/workspace", path) ?: path_below("/mnt/data", path) ?: path;
}

static inline void path_skip_slashes(isolet_bytes *path)
{
    for (; path->size && *path->data == '/'; path->size--)
        path->data++;
}

/* Removes the first name, which may be empty, and the slashes after it. */
static inline isolet_bytes path_take_name(isolet_bytes *path)
{
    isolet_bytes name = {path->data, 0};
    while (name.size < path->size && name.data[name.size] != '/')
        name.size++;
    *path = (isolet_bytes){path->data + name.size, path->size - name.size};
    path_skip_slashes(path);
    return name;
}
