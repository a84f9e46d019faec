/* What a turn did to /workspace. It gathers every path that may have changed, and reports what is there now.
 */
#include "base/error.h"
#include "fs/tree.h"

#include <stdlib.h>

/* The bytes that a change takes besides its path and content. */
enum { CHANGE_NUMBERS_MAX = 24 };

struct paths {
    struct buffer text; /* each is followed by a NUL */
    size_t count;
};

static const struct entry *entry_above(const struct entry *entry, bool at_start)
{
    const struct node *folder = entry->folder;
    return at_start && folder->origin ? folder->origin : folder_entry(folder);
}

/* Adds the entry's path, as it is now or was at the start of the turn, if that is in /workspace. */
static void add_path(struct paths *paths, const struct entry *entry, bool at_start)
{
    size_t size = 0;
    const struct node *top = NULL;
    for (const struct entry *part = entry; part; part = entry_above(part, at_start)) {
        size += part->name_size + 1U;
        top = part->folder;
    }
    char *text = top && top->number == WORKSPACE_NUMBER ? buffer_extend(&paths->text, size) : NULL;
    if (!text)
        return;
    for (const struct entry *part = entry; part; part = entry_above(part, at_start)) {
        text[--size] = part == entry ? '\0' : '/';
        size -= part->name_size;
        memcpy(text + size, part->name, part->name_size);
    }
    paths->count++;
}

/* A folder that moved took its files along. Those that the turn added to it have their own place in the list.
 */
static void add_entries(struct paths *paths, const struct entry_list *list, bool at_start)
{
    for (const struct entry *entry = LIST_FIRST(list); entry; entry = LIST_NEXT(entry, next_change)) {
        if (entry->type == FS_REGULAR)
            add_path(paths, entry, at_start);
        if (entry->type != FS_FOLDER)
            continue;
        const struct node *top = entry->node;
        for (const struct entry *below = folder_next(top, 0); below;
             below = tree_next(top, below, !below->is_added))
            if (below->type == FS_REGULAR && !below->is_added)
                add_path(paths, below, at_start);
    }
}

static void add_written(struct paths *paths, const struct fs *fs)
{
    for (const struct node *node = LIST_FIRST(&fs->written); node; node = LIST_NEXT(node, next_written))
        for (const struct entry *entry = LIST_FIRST(&node->names); entry; entry = LIST_NEXT(entry, next_name))
            if (entry->type == FS_REGULAR && !entry->is_added)
                add_path(paths, entry, false);
}

static const struct node *find_regular(const struct fs *fs, const char *path)
{
    const struct node *node = &fs->workspace;
    for (isolet_bytes rest = bytes_from(path); rest.size;) {
        const struct entry *entry = folder_find(node, path_take_name(&rest));
        if (!entry)
            return NULL;
        node = entry->node;
    }
    return node->type == FS_REGULAR ? node : NULL;
}

static void put_change(const struct fs *fs, const char *path, struct buffer *out)
{
    const struct node *node = find_regular(fs, path);
    buffer_put_string(out, path);
    buffer_put_number(out, node != NULL);
    if (!node)
        return;
    buffer_put_number(out, node->content.size);
    char *room = buffer_extend(out, node->content.size);
    for (uint64_t index = 0; room && index * CONTENT_BLOCK < node->content.size; index++) {
        isolet_bytes block = content_block(&node->content, index);
        memcpy(room + index * CONTENT_BLOCK, block.data, block.size);
    }
}

/* With all of the room taken at once, a file is copied once, and its holes are never written. */
static void reserve_changes(const struct fs *fs, const char *const *paths, size_t count, struct buffer *out)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        const struct node *node = find_regular(fs, paths[i]);
        size += strlen(paths[i]) + CHANGE_NUMBERS_MAX + (node ? node->content.size : 0);
    }
    buffer_reserve_zeros(out, size);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static isolet_status put_changes(const struct fs *fs, const struct paths *paths, struct buffer *out)
{
    const char **sorted = paths->text.status ? NULL : (const char **)malloc(paths->count * sizeof *sorted);
    if (!sorted)
        return fail_nomem();
    const char *text = paths->text.data;
    for (size_t i = 0; i < paths->count; i++, text += strlen(text) + 1)
        sorted[i] = text;
    qsort((void *)sorted, paths->count, sizeof *sorted, compare_paths);
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (count == 0 || strcmp(sorted[i], sorted[count - 1]) != 0)
            sorted[count++] = sorted[i];
    reserve_changes(fs, sorted, count, out);
    for (size_t i = 0; i < count; i++)
        put_change(fs, sorted[i], out);
    free((void *)sorted);
    return buffer_check(out, "the list of files");
}

isolet_status fs_changes(const struct fs *fs, struct buffer *out)
{
    struct paths paths = {BUFFER(SIZE_MAX), 0};
    add_entries(&paths, &fs->removed, true);
    add_entries(&paths, &fs->added, false);
    add_written(&paths, fs);
    isolet_status status = paths.count || paths.text.status ? put_changes(fs, &paths, out) : ISOLET_OK;
    buffer_clear(&paths.text);
    return status;
}
