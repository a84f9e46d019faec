/* Shows the writable trees, the devices and the archive as one tree. */
#include "fs/tree.h"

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

struct file fs_child(struct fs *fs, struct file folder, isolet_bytes name)
{
    if (folder.node) {
        const struct entry *entry = folder_find(folder.node, name);
        return NODE_FILE(entry ? entry->node : NULL);
    }
    const struct built_in *row = find_built_in(folder.fixed, name);
    if (row)
        return built_in_file(fs, row);
    uint32_t index = is_archived(fs, folder) ? archive_find(fs->archive, folder.fixed - FS_ROOT, name) : 0;
    return FIXED_FILE(index ? FS_ROOT + index : FS_NONE);
}

struct file fs_parent(const struct fs *fs, struct file folder)
{
    if (folder.node && !folder.node->links)
        return FIXED_FILE(FS_NONE);
    if (folder.node && folder_entry(folder.node))
        return NODE_FILE(folder_entry(folder.node)->folder);
    struct archive_entry entry, parent;
    if (is_archived(fs, folder) && archive_entry(fs->archive, folder.fixed - FS_ROOT, &entry) &&
        archive_entry(fs->archive, entry.parent, &parent) && parent.is_folder)
        return FIXED_FILE(FS_ROOT + entry.parent);
    return fs->root;
}

static bool list_node(const struct node *folder, uint64_t *cookie, struct fs_listed *out)
{
    const struct entry *entry = folder_next(folder, *cookie);
    if (!entry)
        return false;
    *out = (struct fs_listed){entry_name(entry), NODE_FILE(entry->node)};
    *cookie = entry->cookie + 1;
    return true;
}

/* The cookies count through the table above, and then through the archive's children. */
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
        if (archive_entry(fs->archive, index, &child) && !find_built_in(folder.fixed, child.name)) {
            *out = (struct fs_listed){child.name, FIXED_FILE(FS_ROOT + index)};
            return true;
        }
    }
    return false;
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
