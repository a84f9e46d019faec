/* The writable trees, /workspace and /tmp. A node is a file, a folder or a symbolic link, and an entry gives
 * a node a name in a folder. A node lives while an entry names it or a descriptor holds it. Adding and
 * removing an entry also keeps the count of bytes against the limit, and the lists of what the turn has
 * changed. */
#include "fs/tree.h"

#include "base/base.h"

#include <stdlib.h>
#include <string.h>

/* ---- Sorted arrays ---- */

enum { FIRST_CAPACITY = 4 };

uint32_t sorted_position(const struct sorted *sorted, const void *key, sorted_compare compare)
{
    uint32_t low = 0;
    for (uint32_t high = sorted->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (compare(key, sorted->items[middle]) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void *sorted_find(const struct sorted *sorted, const void *key, sorted_compare compare)
{
    uint32_t position = sorted_position(sorted, key, compare);
    return position < sorted->count && compare(key, sorted->items[position]) == 0 ? sorted->items[position]
                                                                                  : NULL;
}

static bool set_capacity(struct sorted *sorted, uint32_t capacity)
{
    void **items = (void **)realloc((void *)sorted->items, capacity * sizeof *items);
    if (!items)
        return false;
    sorted->items = items;
    sorted->capacity = capacity;
    return true;
}

bool sorted_reserve(struct sorted *sorted)
{
    return sorted->count < sorted->capacity ||
           set_capacity(sorted, sorted->capacity ? sorted->capacity * 2 : FIRST_CAPACITY);
}

void sorted_insert(struct sorted *sorted, uint32_t position, void *item)
{
    void **at = sorted->items + position;
    memmove((void *)(at + 1), (void *)at, (sorted->count++ - position) * sizeof *at);
    *at = item;
}

void sorted_remove(struct sorted *sorted, uint32_t position)
{
    void **at = sorted->items + position;
    memmove((void *)at, (void *)(at + 1), (--sorted->count - position) * sizeof *at);
    /* Otherwise a guest could fill and empty one folder after another, and keep the room of them all. */
    if (sorted->capacity > FIRST_CAPACITY && sorted->count < sorted->capacity / 4)
        (void)set_capacity(sorted, sorted->capacity / 2);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_number(const void *number, const void *node)
{
    return compare_numbers(*(const uint64_t *)number, ((const struct node *)node)->number);
}

static int by_cookie(const void *cookie, const void *entry)
{
    return compare_numbers(*(const uint64_t *)cookie, ((const struct fs_entry *)entry)->cookie);
}

static int by_name(const void *name, const void *entry)
{
    return name_compare(*(const isolet_bytes *)name, entry_name(entry));
}

/* ---- Nodes ---- */

static void init_top(struct node *node, uint64_t number)
{
    node->number = number;
    node->type = FS_FOLDER;
    node->links = 1;
    node->next_cookie = FIRST_COOKIE;
}

void fs_init(struct fs *fs, const struct archive *archive, bool bare)
{
    fs->archive = archive;
    fs->root = bare ? NODE_FILE(&fs->workspace) : FIXED_FILE(FS_ROOT);
    fs->next_number = FIRST_NUMBER;
    init_top(&fs->workspace, WORKSPACE_NUMBER);
    init_top(&fs->tmp, TMP_NUMBER);
    init_top(&fs->outside, OUTSIDE_NUMBER);
    fs->path = fs->question = TRUSTED_BUFFER;
}

static void node_clear(struct node *node, struct spare_blocks *spare)
{
    for (uint32_t i = 0; i < node->by_name.count; i++)
        free(node->by_name.items[i]);
    free((void *)node->by_name.items);
    free((void *)node->by_cookie.items);
    content_resize(&node->content, spare, 0);
}

static void clear_mounts(struct fs *fs)
{
    node_clear(&fs->outside, NULL);
    for (uint32_t i = 0; i < fs->claims.count; i++)
        free(fs->claims.items[i]);
    free((void *)fs->claims.items);
    buffer_clear(&fs->path);
    buffer_clear(&fs->question);
}

void fs_free(struct fs *fs)
{
    tree_forget_changes(fs);
    node_clear(&fs->workspace, NULL);
    node_clear(&fs->tmp, NULL);
    if (fs->has_mounts)
        clear_mounts(fs);
    for (uint32_t i = 0; i < fs->nodes.count; i++) {
        node_clear(fs->nodes.items[i], NULL);
        free(fs->nodes.items[i]);
    }
    free((void *)fs->nodes.items);
    spare_blocks_free(&fs->spare);
}

struct node *node_new(struct fs *fs, enum fs_type type, uint64_t number)
{
    struct node *node = sorted_reserve(&fs->nodes) ? malloc(sizeof *node) : NULL;
    if (!node)
        return NULL;
    *node = (struct node){.number = number, .type = type, .holds = 1, .next_cookie = FIRST_COOKIE};
    sorted_insert(&fs->nodes, fs->nodes.count, node);
    fs->next_number = number + 1;
    return node;
}

struct node *node_find(struct fs *fs, uint64_t number)
{
    if (number == WORKSPACE_NUMBER)
        return &fs->workspace;
    if (number == OUTSIDE_NUMBER)
        return &fs->outside;
    return number == TMP_NUMBER ? &fs->tmp : sorted_find(&fs->nodes, &number, by_number);
}

static void node_free_if_unused(struct fs *fs, struct node *node)
{
    if (node->links || node->holds)
        return;
    fs->used -= node->is_mirrored ? 0 : node->content.size;
    if (node->is_written)
        LIST_REMOVE(node, next_written);
    sorted_remove(&fs->nodes, sorted_position(&fs->nodes, &node->number, by_number));
    node_clear(node, &fs->spare);
    free(node);
}

void fs_hold(struct file file)
{
    if (file.node)
        file.node->holds++;
}

void fs_release(struct fs *fs, struct file file)
{
    if (!file.node)
        return;
    file.node->holds--;
    node_free_if_unused(fs, file.node);
}

void node_stamp_changed(struct node *node, int64_t now, uint64_t step)
{
    uint64_t next = node->times.changed + step;
    node->times.changed = now > 0 && (uint64_t)now > next ? (uint64_t)now : next;
}

void node_stamp_modified(struct node *node, int64_t now, uint64_t step)
{
    node_stamp_changed(node, now, step);
    node->times.modified = node->times.changed;
}

/* ---- Entries ---- */

struct fs_entry *folder_find(const struct node *folder, isolet_bytes name)
{
    return sorted_find(&folder->by_name, &name, by_name);
}

struct fs_entry *folder_next(const struct node *folder, uint64_t cookie)
{
    uint32_t position = sorted_position(&folder->by_cookie, &cookie, by_cookie);
    return position < folder->by_cookie.count ? folder->by_cookie.items[position] : NULL;
}

struct fs_entry *folder_previous(const struct fs_entry *entry)
{
    uint32_t position = sorted_position(&entry->folder->by_cookie, &entry->cookie, by_cookie);
    return position ? entry->folder->by_cookie.items[position - 1] : NULL;
}

struct fs_entry *tree_next(const struct node *top, const struct fs_entry *entry, bool descend)
{
    if (descend && entry->node->by_cookie.count)
        return entry->node->by_cookie.items[0];
    for (;; entry = folder_entry(entry->folder)) {
        struct fs_entry *next = folder_next(entry->folder, entry->cookie + 1);
        if (next || entry->folder == top)
            return next;
    }
}

size_t folder_path_size(const struct node *folder)
{
    size_t size = 0;
    for (const struct fs_entry *entry = folder_entry(folder); entry; entry = folder_entry(entry->folder))
        size += entry->name_size + 1U;
    return size;
}

static const struct fs_entry *entry_of(const struct node *folder, bool at_start)
{
    return at_start && folder->origin ? folder->origin : folder_entry(folder);
}

bool tree_put_path(const struct node *folder, isolet_bytes name, bool at_start, struct buffer *out)
{
    const struct node *top = folder;
    size_t size = name.size + 1;
    bool is_below_mount = node_is_mount(top);
    for (const struct fs_entry *part; (part = entry_of(top, at_start));) {
        size += part->name_size + 1U;
        top = part->folder;
        is_below_mount |= node_is_mount(top);
    }
    if (top->number != WORKSPACE_NUMBER && !is_below_mount)
        return false;
    if (top->number != WORKSPACE_NUMBER)
        buffer_put_bytes(out, top->number == TMP_NUMBER ? LITERAL("/tmp/") : LITERAL("/"));
    char *text = buffer_extend(out, size);
    if (!text)
        return false;
    text[--size] = '\0';
    memcpy(text + (size -= name.size), name.data, name.size);
    for (const struct fs_entry *part; (part = entry_of(folder, at_start)); folder = part->folder) {
        text[--size] = '/';
        memcpy(text + (size -= part->name_size), part->name, part->name_size);
    }
    return true;
}

struct node *tree_find(const struct fs *fs, const char *path, bool *is_below_mount)
{
    bool is_in_tmp = strncmp(path, "/tmp/", strlen("/tmp/")) == 0;
    const struct node *node = *path != '/' ? &fs->workspace : is_in_tmp ? &fs->tmp : &fs->outside;
    isolet_bytes rest = bytes_from(path + (is_in_tmp ? strlen("/tmp/") : *path == '/'));
    for (*is_below_mount = false; node && rest.size;) {
        isolet_bytes name = path_take_name(&rest);
        if (bytes_equal(name, LITERAL(".")))
            continue;
        *is_below_mount |= node_is_mount(node);
        const struct fs_entry *entry = folder_find(node, name);
        node = entry ? entry->node : NULL;
    }
    return *path != '/' || *is_below_mount ? (struct node *)node : NULL;
}

enum guest_error entry_prepare(struct fs *fs, struct node *folder, isolet_bytes name, struct fs_entry **out)
{
    if (!folder->links)
        return GUEST_ENOENT;
    /* Links and renames could otherwise give a result gigabytes of paths. */
    if (name.size > FS_NAME_MAX || folder_path_size(folder) + name.size > FS_PATH_MAX)
        return GUEST_ENAMETOOLONG;
    if (!name_is_valid(name) || !utf8_is_valid(name))
        return GUEST_EILSEQ;
    if (!sorted_reserve(&folder->by_name) || !sorted_reserve(&folder->by_cookie))
        return fs_starved(fs);
    struct fs_entry *entry = malloc(sizeof *entry + name.size);
    if (!entry)
        return fs_starved(fs);
    *entry = (struct fs_entry){.folder = folder, .name_size = (uint8_t)name.size};
    memcpy(entry->name, name.data, name.size);
    *out = entry;
    return GUEST_OK;
}

void entry_attach(struct fs *fs, struct fs_entry *entry, struct node *node)
{
    struct node *folder = entry->folder;
    isolet_bytes name = entry_name(entry);
    entry->node = node;
    entry->type = node->type;
    entry->cookie = folder->next_cookie++;
    sorted_insert(&folder->by_name, sorted_position(&folder->by_name, &name, by_name), entry);
    sorted_insert(&folder->by_cookie, folder->by_cookie.count, entry);
    LIST_INSERT_HEAD(&node->names, entry, next_name);
    entry->is_added = !node->is_mirrored;
    if (entry->is_added)
        LIST_INSERT_HEAD(&fs->added, entry, next_change);
    ++*(node->is_mirrored ? &fs->mirrored_count : &fs->entry_count);
    if (node->links++)
        fs->used += node->content.size;
}

static void keep_as_removed(struct fs *fs, struct fs_entry *entry)
{
    LIST_INSERT_HEAD(&fs->removed, entry, next_change);
    if (entry->type == FS_FOLDER) {
        entry->node->origin = entry;
        entry->node->holds++;
    } else {
        entry->node = NULL;
    }
}

void entry_detach(struct fs *fs, struct fs_entry *entry)
{
    struct node *folder = entry->folder, *node = entry->node;
    isolet_bytes name = entry_name(entry);
    sorted_remove(&folder->by_name, sorted_position(&folder->by_name, &name, by_name));
    sorted_remove(&folder->by_cookie, sorted_position(&folder->by_cookie, &entry->cookie, by_cookie));
    LIST_REMOVE(entry, next_name);
    if (entry->is_added)
        LIST_REMOVE(entry, next_change);
    /* What the host has removed is no change of the turn's, but the path of one may lead through it. */
    if (entry->is_added || (node->is_mirrored && node->type != FS_FOLDER))
        free(entry);
    else
        keep_as_removed(fs, entry);
    --*(node->is_mirrored ? &fs->mirrored_count : &fs->entry_count);
    if (--node->links)
        fs->used -= node->content.size;
    node_free_if_unused(fs, node);
}

enum guest_error tree_link(struct fs *fs, struct node *folder, isolet_bytes name, struct node *node)
{
    bool is_too_large = node->links && node->content.size > fs_room(fs);
    fs->was_full |= is_too_large;
    if ((fs->entry_count >= FS_ENTRIES_MAX && !node->is_mirrored) || is_too_large)
        return GUEST_ENOSPC;
    struct fs_entry *entry = NULL;
    CHECK(entry_prepare(fs, folder, name, &entry));
    entry_attach(fs, entry, node);
    return GUEST_OK;
}

void tree_forget_changes(struct fs *fs)
{
    for (struct fs_entry *entry = LIST_FIRST(&fs->added); entry; entry = LIST_NEXT(entry, next_change))
        entry->is_added = false;
    for (struct node *node = LIST_FIRST(&fs->written); node; node = LIST_NEXT(node, next_written))
        node->is_written = false;
    for (struct fs_entry *entry = LIST_FIRST(&fs->removed), *next = NULL; entry; entry = next) {
        next = LIST_NEXT(entry, next_change);
        if (entry->node)
            entry->node->origin = NULL;
        fs_release(fs, NODE_FILE(entry->node));
        free(entry);
    }
    LIST_INIT(&fs->added);
    LIST_INIT(&fs->written);
    LIST_INIT(&fs->removed);
}
