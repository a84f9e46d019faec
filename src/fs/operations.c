/* What a guest can do to its file system: read and write files, look in folders, follow paths, and make,
 * move and remove names. These operations show the writable trees, the devices and the archive as one tree.
 * Where a file is not a node of the writable trees, it is read-only. Below a mount, mirror.c first brings in
 * what an operation needs. */
#include "fs/tree.h"

#include <stdlib.h>

/* ---- Files ---- */

enum { FIXED_DEVICE = 1, WRITABLE_DEVICE = 2 };

/* 2020-01-01. ZIP, for one, cannot hold a date before 1980. */
#define FIXED_TIME UINT64_C(1577836800000000000)

static isolet_bytes fixed_content(const struct fs *fs, struct file file)
{
    struct archive_entry entry;
    return file.fixed > FS_ROOT && archive_entry(fs->archive, file.fixed - FS_ROOT, &entry) ? entry.content
                                                                                            : LITERAL("");
}

enum fs_type fs_type(const struct fs *fs, struct file file)
{
    if (file.node)
        return file.node->type;
    if (file.fixed == FS_ROOT || file.fixed == FS_DEV)
        return FS_FOLDER;
    if (file.fixed < FS_ROOT)
        return file.fixed >= FS_STDIN ? FS_STREAM : FS_DEVICE;
    struct archive_entry entry;
    return archive_entry(fs->archive, file.fixed - FS_ROOT, &entry) && entry.is_folder ? FS_FOLDER
                                                                                       : FS_REGULAR;
}

struct fs_stat fs_stat(const struct fs *fs, struct file file)
{
    const struct node *node = file.node;
    if (node)
        return (struct fs_stat){WRITABLE_DEVICE, node->number,
                                node->links,     node->is_mirrored ? node->host.size : node->content.size,
                                node->type,      node->times};
    return (struct fs_stat){FIXED_DEVICE,
                            file.fixed,
                            1,
                            fixed_content(fs, file).size,
                            fs_type(fs, file),
                            {FIXED_TIME, FIXED_TIME, FIXED_TIME}};
}

enum guest_error fs_set_times(struct file file, uint64_t accessed, uint64_t modified, int64_t now)
{
    if (!file.node)
        return GUEST_EROFS;
    node_stamp_changed(file.node, now, STAMP_STEP);
    file.node->times.accessed = accessed;
    file.node->times.modified = modified;
    return GUEST_OK;
}

size_t fs_read(const struct fs *fs, struct file file, uint64_t offset, char *out, size_t size)
{
    isolet_bytes fixed = fixed_content(fs, file);
    uint64_t end = file.node ? file.node->content.size : fixed.size;
    if (offset >= end)
        return 0;
    size = size_min(size, end - offset);
    if (file.node)
        content_read(&file.node->content, offset, out, size);
    else
        memcpy(out, fixed.data + offset, size);
    return size;
}

/* The size to which the limits let a node grow. */
static uint64_t largest_size(const struct fs *fs, const struct node *node)
{
    return node->content.size + size_min(fs_room(fs) / node_weight(node), FS_FILE_MAX - node->content.size);
}

static enum guest_error refuse_growth(uint64_t largest)
{
    return largest == FS_FILE_MAX ? GUEST_EFBIG : GUEST_ENOSPC;
}

static void note_write(struct fs *fs, struct node *node, uint64_t old_size)
{
    fs->used += (node->content.size - old_size) * node_weight(node); /* wraps to a subtraction for a cut */
    if (node->is_written)
        return;
    node->is_written = true;
    LIST_INSERT_HEAD(&fs->written, node, next_written);
}

enum guest_error fs_write(struct fs *fs, struct file file, uint64_t offset, isolet_bytes bytes, int64_t now,
                          size_t *written)
{
    struct node *node = file.node;
    *written = 0;
    if (!node)
        return GUEST_EROFS;
    if (bytes.size == 0)
        return GUEST_OK;
    if (node->is_mirrored)
        CHECK(mirror_own(fs, node, OWN_TO_KEEP));
    uint64_t old_size = node->content.size, largest = largest_size(fs, node);
    fs->was_full |= offset >= largest || bytes.size > largest - offset;
    if (offset >= largest)
        return refuse_growth(largest);
    bytes.size = size_min(bytes.size, largest - offset);
    *written = content_write(&node->content, &fs->spare, offset, bytes);
    fs->is_starved |= *written < bytes.size;
    if (*written == 0)
        return GUEST_ENOMEM;
    note_write(fs, node, old_size);
    node_stamp_modified(node, now, 1); /* a larger step would run ahead of the clock */
    return GUEST_OK;
}

enum guest_error fs_resize(struct fs *fs, struct file file, uint64_t size, int64_t now)
{
    struct node *node = file.node;
    if (!node)
        return GUEST_EROFS;
    bool cuts_hosts = node->is_mirrored && node->host.size && size == 0;
    CHECK(mirror_own(fs, node, size ? OWN_TO_KEEP : OWN_TO_EMPTY));
    uint64_t old_size = node->content.size, largest = largest_size(fs, node);
    fs->was_full |= size > largest;
    if (size > largest)
        return refuse_growth(largest);
    if (size != old_size || cuts_hosts) {
        content_resize(&node->content, &fs->spare, size);
        note_write(fs, node, old_size);
    }
    node_stamp_modified(node, now, STAMP_STEP);
    return GUEST_OK;
}

/* ---- Folders ---- */

/* Entries of the root and of /dev. They hide the archive's of the same name. */
static const struct built_in {
    uint32_t folder;
    const char *name;
    uint32_t fixed, number;
} built_ins[] = {
    {FS_ROOT, "workspace", .number = WORKSPACE_NUMBER},
    {FS_ROOT, "tmp", .number = TMP_NUMBER},
    {FS_ROOT, "dev", .fixed = FS_DEV},
    {FS_DEV, "null", .fixed = FS_NULL},
    {FS_DEV, "zero", .fixed = FS_ZERO},
    {FS_DEV, "urandom", .fixed = FS_RANDOM},
    {FS_DEV, "stdin", .fixed = FS_STDIN},
    {FS_DEV, "stdout", .fixed = FS_STDOUT},
    {FS_DEV, "stderr", .fixed = FS_STDERR},
};

static struct file built_in_file(struct fs *fs, const struct built_in *row)
{
    return row->fixed ? FIXED_FILE(row->fixed) : NODE_FILE(node_find(fs, row->number));
}

static const struct built_in *find_built_in(uint32_t folder, isolet_bytes name)
{
    for (const struct built_in *row = built_ins; row < built_ins + COUNT_OF(built_ins); row++)
        if (row->folder == folder && bytes_equal(name, bytes_from(row->name)))
            return row;
    return NULL;
}

static bool is_archived(const struct fs *fs, struct file file)
{
    return fs->archive && file.fixed >= FS_ROOT;
}

/* An image that has the folder /mnt/data shows the working directory there. */
static bool is_mnt_data(const struct fs *fs, struct file folder, isolet_bytes name)
{
    uint32_t mnt =
        fs->archive && bytes_equal(name, LITERAL("data")) ? archive_find(fs->archive, 0, LITERAL("mnt")) : 0;
    if (!mnt || !folder.node)
        return mnt && folder.fixed == FS_ROOT + mnt;
    return folder.node->mount == MOUNT_ABOVE && folder_entry(folder.node) &&
           folder_entry(folder.node) == folder_find(&fs->outside, LITERAL("mnt"));
}

struct file fs_child(struct fs *fs, struct file folder, isolet_bytes name)
{
    if (is_mnt_data(fs, folder, name))
        return NODE_FILE(&fs->workspace);
    const struct node *holder = folder.fixed == FS_ROOT ? &fs->outside : folder.node;
    const struct fs_entry *entry = holder ? folder_find(holder, name) : NULL;
    if (entry || folder.node)
        return NODE_FILE(entry ? entry->node : NULL);
    const struct built_in *row = find_built_in(folder.fixed, name);
    if (row)
        return built_in_file(fs, row);
    uint32_t index = is_archived(fs, folder) ? archive_find(fs->archive, folder.fixed - FS_ROOT, name) : 0;
    return FIXED_FILE(index ? FS_ROOT + index : FS_NONE);
}

static struct file fs_parent(const struct fs *fs, struct file folder)
{
    if (folder.node && !folder.node->links)
        return FIXED_FILE(FS_NONE);
    if (folder.node && folder_entry(folder.node) && folder_entry(folder.node)->folder != &fs->outside)
        return NODE_FILE(folder_entry(folder.node)->folder);
    struct archive_entry entry, parent;
    if (is_archived(fs, folder) && archive_entry(fs->archive, folder.fixed - FS_ROOT, &entry) &&
        archive_entry(fs->archive, entry.parent, &parent) && parent.is_folder)
        return FIXED_FILE(FS_ROOT + entry.parent);
    return fs->root;
}

static bool list_node(const struct node *folder, uint64_t *cookie, struct fs_listed *out)
{
    const struct fs_entry *entry = folder_next(folder, *cookie);
    if (!entry)
        return false;
    *out = (struct fs_listed){entry_name(entry), NODE_FILE(entry->node)};
    *cookie = entry->cookie + 1;
    return true;
}

/* The cookies count through the table above, then through the archive's children, and for the root
 * then through what leads to mounts. */
static bool list_fixed(struct fs *fs, struct file folder, uint64_t *cookie, struct fs_listed *out)
{
    const uint64_t first_archived = FIRST_COOKIE + COUNT_OF(built_ins);
    while (*cookie < first_archived) {
        const struct built_in *row = &built_ins[(*cookie)++ - FIRST_COOKIE];
        if (row->folder == folder.fixed) {
            *out = (struct fs_listed){bytes_from(row->name), built_in_file(fs, row)};
            return true;
        }
    }
    struct archive_entry parent, child;
    if (!is_archived(fs, folder) || !archive_entry(fs->archive, folder.fixed - FS_ROOT, &parent))
        return false;
    while (*cookie - first_archived < parent.child_count) {
        uint32_t index = parent.first_child + (uint32_t)((*cookie)++ - first_archived);
        if (archive_entry(fs->archive, index, &child) && !find_built_in(folder.fixed, child.name) &&
            !(folder.fixed == FS_ROOT && folder_find(&fs->outside, child.name))) {
            *out = (struct fs_listed){child.name, FIXED_FILE(FS_ROOT + index)};
            return true;
        }
    }
    uint64_t place = (*cookie)++ - first_archived - parent.child_count;
    if (folder.fixed != FS_ROOT || place >= fs->outside.by_cookie.count)
        return false;
    const struct fs_entry *entry = fs->outside.by_cookie.items[place];
    *out = (struct fs_listed){entry_name(entry), NODE_FILE(entry->node)};
    return true;
}

bool fs_list(struct fs *fs, struct file folder, uint64_t *cookie, struct fs_listed *out)
{
    if (folder.node && !folder.node->links)
        return false;
    if (*cookie >= FIRST_COOKIE)
        return folder.node ? list_node(folder.node, cookie, out) : list_fixed(fs, folder, cookie, out);
    if ((*cookie)++ == 0)
        *out = (struct fs_listed){LITERAL("."), folder};
    else
        *out = (struct fs_listed){LITERAL(".."), fs_parent(fs, folder)};
    return true;
}

/* ---- Following a path ---- */

enum {
    LINKS_MAX = 40,
    LINK_BYTES_MAX = 4 * FS_PATH_MAX, /* forty of the longest targets would take too long for one call */
};

/* Following a path. `pending` is a stack: the rest of the path, and above it the rest of the target of each
 * link that is being followed. None of them is empty. */
struct walk {
    struct file root;
    isolet_bytes pending[LINKS_MAX + 1];
    size_t depth, links, link_bytes;
};

static void push_path(struct walk *walk, isolet_bytes path, struct file *folder)
{
    if (*path.data == '/')
        *folder = walk->root;
    path_skip_slashes(&path);
    walk->pending[walk->depth++] = path.size ? path : LITERAL(".");
}

static void take_name(struct walk *walk, struct fs_place *place)
{
    isolet_bytes *rest = &walk->pending[walk->depth - 1];
    place->name = path_take_name(rest);
    if (rest->size == 0 && --walk->depth == 0 && rest->data[-1] == '/')
        place->has_slash = true;
}

static struct file look_up_name(struct fs *fs, struct file folder, isolet_bytes name)
{
    if (!name_is_dots(name))
        return fs_child(fs, folder, name);
    return name.size == 1 ? folder : fs_parent(fs, folder);
}

static enum guest_error follow_link(struct walk *walk, struct fs_place *place)
{
    isolet_bytes target = content_block(&place->file.node->content, 0);
    walk->link_bytes += target.size;
    if (++walk->links > LINKS_MAX || walk->link_bytes > LINK_BYTES_MAX)
        return GUEST_ELOOP;
    push_path(walk, target, &place->folder);
    return GUEST_OK;
}

enum guest_error fs_resolve(struct fs *fs, struct file folder, isolet_bytes path, enum fs_follow follow,
                            struct fs_place *out)
{
    if (path.size > FS_PATH_MAX)
        return GUEST_ENAMETOOLONG;
    if (path.size == 0)
        return GUEST_ENOENT;
    if (memchr(path.data, '\0', path.size))
        return GUEST_EINVAL;
    struct walk walk = {.root = fs->root};
    *out = (struct fs_place){.folder = folder};
    push_path(&walk, path, &out->folder);
    for (;;) {
        take_name(&walk, out);
        if (out->name.size > FS_NAME_MAX)
            return GUEST_ENAMETOOLONG;
        if (fs->has_mounts && out->folder.node && !name_is_dots(out->name))
            CHECK(mirror_look(fs, out->folder.node, out->name));
        out->file = look_up_name(fs, out->folder, out->name);
        bool follows =
            walk.depth || (follow & (out->has_slash ? FS_FOLLOW_IF_SLASH : FS_FOLLOW_UNLESS_SLASH));
        if (follows && out->file.node && out->file.node->type == FS_SYMLINK) {
            CHECK(follow_link(&walk, out));
            continue;
        }
        if (walk.depth == 0)
            return GUEST_OK;
        if (!file_exists(out->file))
            return GUEST_ENOENT;
        if (fs_type(fs, out->file) != FS_FOLDER)
            return GUEST_ENOTDIR;
        out->folder = out->file;
    }
}

enum guest_error fs_check_exists(const struct fs *fs, const struct fs_place *place)
{
    if (!file_exists(place->file))
        return GUEST_ENOENT;
    return place->has_slash && fs_type(fs, place->file) != FS_FOLDER ? GUEST_ENOTDIR : GUEST_OK;
}

/* ---- Making, moving and removing names ---- */

/* Each operation here does all of its work or none. */

static enum guest_error check_vacant(const struct fs *fs, const struct fs_place *place, bool for_folder)
{
    if (file_exists(place->file))
        return GUEST_EEXIST;
    if (place->has_slash && !for_folder)
        return GUEST_ENOENT;
    CHECK(fs_check_writable(fs, place->folder));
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

static enum guest_error fill_and_link(struct fs *fs, const struct fs_place *place, struct node *node,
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

enum guest_error fs_create(struct fs *fs, struct fs_place *place, enum fs_type type, isolet_bytes target,
                           int64_t now)
{
    if (type == FS_SYMLINK)
        CHECK(check_link_target(target));
    CHECK(check_vacant(fs, place, type == FS_FOLDER));
    struct node *node = node_new(fs, type, fs->next_number);
    if (!node)
        return fs_starved(fs);
    enum guest_error error = fill_and_link(fs, place, node, target, now);
    if (error == GUEST_OK)
        place->file = NODE_FILE(node);
    fs_release(fs, NODE_FILE(node));
    return error;
}

enum guest_error fs_link(struct fs *fs, struct file file, const struct fs_place *to, int64_t now)
{
    CHECK(check_vacant(fs, to, false));
    if (!file.node)
        return GUEST_EXDEV;
    if (file.node->type == FS_FOLDER)
        return GUEST_EPERM;
    CHECK(mirror_own(fs, file.node, OWN_TO_KEEP));
    CHECK(tree_link(fs, to->folder.node, to->name, file.node));
    node_stamp_modified(to->folder.node, now, STAMP_STEP);
    node_stamp_changed(file.node, now, STAMP_STEP);
    return GUEST_OK;
}

static void remove_entry(struct fs *fs, const struct fs_place *place, int64_t now)
{
    node_stamp_modified(place->folder.node, now, STAMP_STEP);
    node_stamp_changed(place->file.node, now, STAMP_STEP);
    entry_detach(fs, folder_find(place->folder.node, place->name));
}

enum guest_error fs_unlink(struct fs *fs, const struct fs_place *place, int64_t now)
{
    CHECK(fs_check_exists(fs, place));
    if (fs_type(fs, place->file) == FS_FOLDER)
        return GUEST_EISDIR;
    CHECK(fs_check_writable(fs, place->folder));
    CHECK(mirror_own(fs, place->file.node, OWN_TO_REMOVE));
    remove_entry(fs, place, now);
    return GUEST_OK;
}

enum guest_error fs_remove_folder(struct fs *fs, const struct fs_place *place, int64_t now)
{
    if (name_is_dots(place->name))
        return place->name.size == 1 ? GUEST_EINVAL : GUEST_ENOTEMPTY;
    CHECK(fs_check_exists(fs, place));
    if (fs_type(fs, place->file) != FS_FOLDER)
        return GUEST_ENOTDIR;
    CHECK(fs_check_writable(fs, place->folder));
    if (place->file.node->mount)
        return GUEST_EBUSY;
    CHECK(fs_prepare_list(fs, place->file));
    if (place->file.node->by_name.count)
        return GUEST_ENOTEMPTY;
    CHECK(mirror_own(fs, place->file.node, OWN_TO_REMOVE));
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
    for (const struct fs_entry *entry = folder_next(top, 0); entry; entry = tree_next(top, entry, true)) {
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

static enum guest_error check_folder_move(const struct fs_place *from, const struct fs_place *to)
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

static enum guest_error check_rename(const struct fs *fs, const struct fs_place *from,
                                     const struct fs_place *to)
{
    if (name_is_dots(from->name) || name_is_dots(to->name))
        return GUEST_EBUSY;
    if (!file_exists(from->file))
        return GUEST_ENOENT;
    CHECK(fs_check_writable(fs, from->folder));
    CHECK(fs_check_writable(fs, to->folder));
    const struct node *node = from->file.node, *replaced = to->file.node;
    if (node->mount || (replaced && replaced->mount))
        return GUEST_EBUSY;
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

enum guest_error fs_rename(struct fs *fs, const struct fs_place *from, const struct fs_place *to, int64_t now)
{
    CHECK(fs_prepare_list(fs, to->file));
    CHECK(check_rename(fs, from, to));
    if (from->file.node == to->file.node)
        return GUEST_OK;
    if (fs->has_mounts) {
        CHECK(mirror_own_tree(fs, from->file.node));
        CHECK(check_rename(fs, from, to)); /* all the paths below it are known only now */
        CHECK(mirror_own(fs, to->file.node, OWN_TO_REMOVE));
    }
    struct fs_entry *entry = NULL;
    CHECK(entry_prepare(fs, to->folder.node, to->name, &entry));
    if (to->file.node)
        remove_entry(fs, to, now);
    fs_hold(from->file);
    remove_entry(fs, from, now);
    entry_attach(fs, entry, from->file.node);
    fs_release(fs, from->file);
    node_stamp_modified(to->folder.node, now, STAMP_STEP);
    return GUEST_OK;
}
