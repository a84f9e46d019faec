/* What can be done to a file once it is found. */
#include "fs/tree.h"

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
        return (struct fs_stat){WRITABLE_DEVICE,    node->number, node->links,
                                node->content.size, node->type,   node->times};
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
    uint64_t old_size = node->content.size, largest = largest_size(fs, node);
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
    uint64_t old_size = node->content.size, largest = largest_size(fs, node);
    if (size > largest)
        return refuse_growth(largest);
    if (size != old_size) {
        content_resize(&node->content, &fs->spare, size);
        note_write(fs, node, old_size);
    }
    node_stamp_modified(node, now, STAMP_STEP);
    return GUEST_OK;
}
