/* Making, moving and removing names. Each does all of its work or none. */
#include "fs/tree.h"

#include <stdlib.h>

static enum guest_error check_vacant(const struct place *place, bool for_folder)
{
    if (file_exists(place->file))
        return GUEST_EEXIST;
    if (place->has_slash && !for_folder)
        return GUEST_ENOENT;
    if (!place->folder.node)
        return GUEST_EROFS;
    return place->folder.node->links ? GUEST_OK : GUEST_ENOENT;
}

enum guest_error check_link_target(isolet_bytes target)
{
    if (target.size > FS_PATH_MAX)
        return GUEST_ENAMETOOLONG;
    if (target.size == 0)
        return GUEST_ENOENT;
    return memchr(target.data, '\0', target.size) ? GUEST_EINVAL : GUEST_OK;
}

static enum guest_error fill_and_link(struct fs *fs, const struct place *place, struct node *node,
                                      isolet_bytes target, int64_t now)
{
    size_t written = 0;
    CHECK(fs_write(fs, NODE_FILE(node), 0, target, now, &written));
    if (written < target.size)
        return GUEST_ENOSPC;
    CHECK(tree_link(fs, place->folder.node, place->name, node));
    node_stamp_modified(place->folder.node, now, STAMP_STEP);
    node_stamp_modified(node, now, 0);
    node->times.accessed = node->times.modified;
    return GUEST_OK;
}

enum guest_error fs_create(struct fs *fs, struct place *place, enum fs_type type, isolet_bytes target,
                           int64_t now)
{
    if (type == FS_SYMLINK)
        CHECK(check_link_target(target));
    CHECK(check_vacant(place, type == FS_FOLDER));
    struct node *node = node_new(fs, type, fs->next_number);
    if (!node)
        return fs_starved(fs);
    enum guest_error error = fill_and_link(fs, place, node, target, now);
    if (error == GUEST_OK)
        place->file = NODE_FILE(node);
    fs_release(fs, NODE_FILE(node));
    return error;
}

enum guest_error fs_link(struct fs *fs, struct file file, const struct place *to, int64_t now)
{
    CHECK(check_vacant(to, false));
    if (!file.node)
        return GUEST_EXDEV;
    if (file.node->type == FS_FOLDER)
        return GUEST_EPERM;
    CHECK(tree_link(fs, to->folder.node, to->name, file.node));
    node_stamp_modified(to->folder.node, now, STAMP_STEP);
    node_stamp_changed(file.node, now, STAMP_STEP);
    return GUEST_OK;
}

static void remove_entry(struct fs *fs, const struct place *place, int64_t now)
{
    node_stamp_modified(place->folder.node, now, STAMP_STEP);
    node_stamp_changed(place->file.node, now, STAMP_STEP);
    entry_detach(fs, folder_find(place->folder.node, place->name));
}

enum guest_error fs_unlink(struct fs *fs, const struct place *place, int64_t now)
{
    CHECK(fs_check_exists(fs, place));
    if (fs_type(fs, place->file) == FS_FOLDER)
        return GUEST_EISDIR;
    if (!place->folder.node)
        return GUEST_EROFS;
    remove_entry(fs, place, now);
    return GUEST_OK;
}

enum guest_error fs_remove_folder(struct fs *fs, const struct place *place, int64_t now)
{
    if (name_is_dots(place->name))
        return place->name.size == 1 ? GUEST_EINVAL : GUEST_ENOTEMPTY;
    CHECK(fs_check_exists(fs, place));
    if (fs_type(fs, place->file) != FS_FOLDER)
        return GUEST_ENOTDIR;
    if (!place->folder.node)
        return GUEST_EROFS;
    if (place->file.node->by_name.count)
        return GUEST_ENOTEMPTY;
    remove_entry(fs, place, now);
    return GUEST_OK;
}

static bool is_within(const struct node *folder, const struct node *top)
{
    while (folder != top && folder_entry(folder))
        folder = folder_entry(folder)->folder;
    return folder == top;
}

/* The length of the longest path below a folder, from the slash after its name. */
static size_t longest_path_below(const struct node *top)
{
    size_t longest = 0, prefix = 0;
    const struct node *folder = top;
    for (const struct entry *entry = folder_next(top, 0); entry; entry = tree_next(top, entry, true)) {
        for (; folder != entry->folder; folder = folder_entry(folder)->folder)
            prefix -= folder_entry(folder)->name_size + 1U;
        size_t size = prefix + entry->name_size + 1;
        longest = size > longest ? size : longest;
        if (entry->type == FS_FOLDER) {
            folder = entry->node;
            prefix = size;
        }
    }
    return longest;
}

static enum guest_error check_folder_move(const struct place *from, const struct place *to)
{
    const struct node *replaced = to->file.node;
    if (replaced && replaced->type != FS_FOLDER)
        return GUEST_ENOTDIR;
    if (replaced && replaced->by_name.count)
        return GUEST_ENOTEMPTY;
    size_t size = folder_path_size(to->folder.node) + to->name.size;
    if (size >= folder_path_size(from->file.node) && size + longest_path_below(from->file.node) > FS_PATH_MAX)
        return GUEST_ENAMETOOLONG;
    return GUEST_OK;
}

static enum guest_error check_rename(const struct place *from, const struct place *to)
{
    if (name_is_dots(from->name) || name_is_dots(to->name))
        return GUEST_EBUSY;
    if (!file_exists(from->file))
        return GUEST_ENOENT;
    if (!from->folder.node || !to->folder.node)
        return GUEST_EROFS;
    const struct node *node = from->file.node, *replaced = to->file.node;
    if (node->type != FS_FOLDER && (from->has_slash || to->has_slash))
        return GUEST_ENOTDIR;
    if (node->type == FS_FOLDER && is_within(to->folder.node, node))
        return GUEST_EINVAL;
    if (replaced && is_within(from->folder.node, replaced))
        return GUEST_ENOTEMPTY;
    if (node == replaced)
        return GUEST_OK;
    if (node->type == FS_FOLDER)
        return check_folder_move(from, to);
    return replaced && replaced->type == FS_FOLDER ? GUEST_EISDIR : GUEST_OK;
}

enum guest_error fs_rename(struct fs *fs, const struct place *from, const struct place *to, int64_t now)
{
    CHECK(check_rename(from, to));
    if (from->file.node == to->file.node)
        return GUEST_OK;
    struct entry *entry = NULL;
    CHECK(entry_new(fs, to->folder.node, to->name, &entry));
    if (to->file.node)
        remove_entry(fs, to, now);
    fs_hold(from->file);
    remove_entry(fs, from, now);
    entry_attach(fs, entry, from->file.node);
    fs_release(fs, from->file);
    node_stamp_modified(to->folder.node, now, STAMP_STEP);
    return GUEST_OK;
}
