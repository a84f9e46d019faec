/* Saves a file system as bytes, and loads it again. The bytes are the nodes in order of number, then the
 * entries with parents first. Loading goes through the same checks as a guest's calls, so forged bytes can
 * only make a tree that a guest could have made. */
#include "fs/tree.h"

enum { BYTES_PER_ENTRY = 64, PIECE = 8192, SHOWN_PATH_MAX = 192 };

/* One number holds a node's type and these. */
enum { TYPES = 8, KIND_MIRRORED = TYPES, KIND_MODE = 2 * TYPES };

/* No counter gets this far, and none wraps from here. */
#define COUNTER_MAX (UINT64_MAX / 2)

uint64_t fs_saved_size(const struct fs *fs)
{
    return fs->used + ((uint64_t)fs->entry_count + fs->mirrored_count + fs->claims.count) * BYTES_PER_ENTRY;
}

static void save_node(const struct node *node, struct buffer *out)
{
    buffer_put_number(out, node->times.accessed);
    buffer_put_number(out, node->times.modified);
    buffer_put_number(out, node->times.changed);
    /* A later turn looks at a mirrored file again, and needs only these. */
    if (node->is_mirrored) {
        buffer_put_number(out, node->host.size);
        buffer_put_number(out, node->host.identity);
        buffer_put_number(out, node->host.stamp);
        buffer_put_number(out, node->host.read_stamp);
    }
    uint64_t size = node->is_mirrored ? 0 : node->content.size;
    buffer_put_number(out, node->type == FS_FOLDER ? node->next_cookie : size);
    for (uint64_t index = 0; index * CONTENT_BLOCK < size; index++)
        buffer_put_field(out, content_block(&node->content, index));
}

static void save_entries(const struct node *top, struct buffer *out)
{
    for (const struct fs_entry *entry = folder_next(top, 0); entry; entry = tree_next(top, entry, true)) {
        buffer_put_number(out, entry->folder->number);
        buffer_put_number(out, entry->node->number);
        buffer_put_number(out, entry->cookie);
        buffer_put_field(out, entry_name(entry));
    }
}

/* A removed folder may be held only for the report of changes. */
static bool is_reachable(const struct node *node)
{
    return node->links || node->holds > (node->origin ? 1U : 0U);
}

void fs_save(const struct fs *fs, struct buffer *out)
{
    save_node(&fs->workspace, out);
    save_node(&fs->tmp, out);
    for (uint32_t i = 0; i < fs->nodes.count; i++) {
        const struct node *node = fs->nodes.items[i];
        if (!is_reachable(node))
            continue;
        buffer_put_number(out, node->number);
        buffer_put_number(out,
                          node->type + node->is_mirrored * KIND_MIRRORED + (uint64_t)node->mode * KIND_MODE);
        save_node(node, out);
    }
    buffer_put_number(out, 0);
    buffer_put_number(out, fs->next_number);
    save_entries(&fs->workspace, out);
    save_entries(&fs->tmp, out);
    save_entries(&fs->outside, out);
    buffer_put_number(out, 0);
}

static void save_mount_kind(const struct node *node, struct buffer *out)
{
    if (!node->mount)
        return;
    buffer_put_number(out, node->number);
    buffer_put_number(out, node->mount);
}

void fs_save_mounts(const struct fs *fs, struct buffer *out)
{
    if (!fs->has_mounts)
        return;
    save_mount_kind(&fs->workspace, out);
    save_mount_kind(&fs->tmp, out);
    for (uint32_t i = 0; i < fs->nodes.count; i++)
        save_mount_kind(fs->nodes.items[i], out);
    buffer_put_number(out, 0);
    for (uint32_t i = 0; i < fs->claims.count; i++) {
        const struct claim *claim = fs->claims.items[i];
        buffer_put_string(out, claim->path);
        buffer_put_number(out, claim->type);
        buffer_put_number(out, claim->stamp);
    }
}

void fs_save_file(struct file file, struct buffer *out)
{
    buffer_put_number(out, file.fixed);
    if (file.node)
        buffer_put_number(out, file.node->number);
}

static uint64_t digest_content(const struct content *content)
{
    struct text_digest digest = {0};
    char piece[PIECE];
    for (uint64_t offset = 0; offset < content->size; offset += sizeof piece) {
        size_t size = size_min(content->size - offset, sizeof piece);
        content_read(content, offset, piece, size);
        text_digest_add(&digest, (isolet_bytes){piece, size}, UINT64_MAX);
    }
    return text_digest_end(&digest);
}

/* Saved state holds these digests, so the way that they are made must never change. */
static void summarize_below(const struct node *top, isolet_bytes start, struct buffer *out)
{
    char path[sizeof "/workspace" + FS_PATH_MAX + FS_NAME_MAX];
    memcpy(path, start.data, start.size);
    for (const struct fs_entry *entry = folder_next(top, 0); entry; entry = tree_next(top, entry, true)) {
        /* Parents come first, so the path up to here is already in place. */
        size_t size = size_min(start.size + folder_path_size(entry->folder), sizeof path - FS_NAME_MAX - 1);
        path[size++] = '/';
        memcpy(path + size, entry->name, entry->name_size);
        size += entry->name_size;
        if (entry->node->is_mirrored)
            continue;
        uint64_t content = entry->type == FS_FOLDER ? 0 : digest_content(&entry->node->content);
        buffer_put_field(out, (isolet_bytes){path, size_min(size, SHOWN_PATH_MAX)});
        buffer_put_number(out, checksum_of((isolet_bytes){path, size}, content + entry->type));
    }
}

void fs_summarize(const struct fs *fs, struct buffer *out)
{
    summarize_below(&fs->workspace, LITERAL("/workspace"), out);
    summarize_below(&fs->tmp, LITERAL("/tmp"), out);
    summarize_below(&fs->outside, LITERAL(""), out);
}

static enum guest_error load_content(struct fs *fs, struct reader *reader, struct node *node, uint64_t size)
{
    CHECK(fs_resize(fs, NODE_FILE(node), size, 0));
    for (uint64_t offset = 0; offset < size; offset += CONTENT_BLOCK) {
        isolet_bytes block = reader_field(reader);
        if (reader->failed || block.size > size_min(size - offset, CONTENT_BLOCK))
            return GUEST_EINVAL;
        if (content_write(&node->content, &fs->spare, offset, block) < block.size)
            return GUEST_ENOMEM;
    }
    if (node->type != FS_SYMLINK)
        return GUEST_OK;
    isolet_bytes target = content_block(&node->content, 0);
    return target.size == size ? check_link_target(target) : GUEST_EINVAL;
}

static enum guest_error load_node(struct fs *fs, struct reader *reader, struct node *node)
{
    struct fs_times times;
    times.accessed = reader_number(reader);
    times.modified = reader_number(reader);
    times.changed = reader_number(reader);
    if (node->is_mirrored) {
        node->host.size = size_min(reader_number(reader), INT64_MAX);
        node->host.identity = reader_number(reader);
        node->host.stamp = reader_number(reader);
        node->host.read_stamp = reader_number(reader);
    }
    uint64_t extent = reader_number(reader);
    if (node->type != FS_FOLDER)
        CHECK(node->is_mirrored ? GUEST_OK : load_content(fs, reader, node, extent));
    else if (extent < FIRST_COOKIE || extent > COUNTER_MAX)
        return GUEST_EINVAL;
    else
        node->next_cookie = extent;
    node->times = times;
    return GUEST_OK;
}

static bool is_unused_number(const struct fs *fs, uint64_t number)
{
    return number >= fs->next_number && number <= COUNTER_MAX;
}

static enum guest_error load_nodes(struct fs *fs, struct reader *reader)
{
    uint64_t mirrored = 0;
    for (uint64_t number = reader_number(reader); number; number = reader_number(reader)) {
        uint64_t kind = reader_number(reader);
        mirrored += (kind & KIND_MIRRORED) != 0;
        /* Beyond one for each entry, there are only those that descriptors hold. */
        if (!is_unused_number(fs, number) ||
            fs->nodes.count >= 2 * FS_ENTRIES_MAX + size_min(mirrored, FS_MIRRORED_MAX) ||
            !is_node_type(kind % TYPES) || kind / KIND_MODE > 0777)
            return GUEST_EINVAL;
        struct node *node = node_new(fs, (enum fs_type)(kind % TYPES), number);
        if (!node)
            return GUEST_ENOMEM;
        node->is_mirrored = kind & KIND_MIRRORED;
        node->mode = (uint16_t)(kind / KIND_MODE);
        fs->has_mounts |= node->is_mirrored;
        CHECK(load_node(fs, reader, node));
    }
    uint64_t next = reader_number(reader);
    if (!is_unused_number(fs, next))
        return GUEST_EINVAL;
    fs->next_number = next;
    return GUEST_OK;
}

static enum guest_error load_entry(struct fs *fs, struct reader *reader, struct node *folder)
{
    struct node *node = node_find(fs, reader_number(reader));
    uint64_t cookie = reader_number(reader);
    isolet_bytes name = reader_field(reader);
    if (!folder || folder->type != FS_FOLDER || !node ||
        ((node->type == FS_FOLDER || node->is_mirrored) && node->links) ||
        (folder == &fs->outside && node->type != FS_FOLDER))
        return GUEST_EINVAL;
    fs->has_mounts |= folder == &fs->outside;
    /* That top is not saved, and never loses an entry. */
    uint64_t next_cookie = folder->next_cookie + (folder == &fs->outside);
    if (cookie < FIRST_COOKIE || cookie >= next_cookie || folder_next(folder, cookie) ||
        folder_find(folder, name))
        return GUEST_EINVAL;
    folder->next_cookie = cookie;
    enum guest_error error = tree_link(fs, folder, name, node);
    folder->next_cookie = next_cookie;
    return error;
}

enum guest_error fs_load(struct fs *fs, struct reader *reader, uint64_t limit)
{
    fs->limit = limit;
    CHECK(load_node(fs, reader, &fs->workspace));
    CHECK(load_node(fs, reader, &fs->tmp));
    CHECK(load_nodes(fs, reader));
    for (uint64_t folder = reader_number(reader); folder; folder = reader_number(reader))
        CHECK(load_entry(fs, reader, node_find(fs, folder)));
    return reader->failed ? GUEST_EINVAL : GUEST_OK;
}

enum guest_error fs_load_mounts(struct fs *fs, struct reader *reader)
{
    if (reader->rest.size == 0)
        return GUEST_OK;
    fs->has_mounts = true;
    for (uint64_t number = reader_number(reader); number; number = reader_number(reader)) {
        struct node *node = node_find(fs, number);
        uint64_t kind = reader_number(reader);
        if (!node || node->type != FS_FOLDER || node->is_mirrored || node == &fs->outside ||
            kind > MOUNT_READ_ONLY)
            return GUEST_EINVAL;
        node->mount = (uint8_t)kind;
    }
    while (reader->rest.size) {
        const char *path = reader_string(reader);
        uint64_t type = reader_number(reader);
        uint64_t stamp = reader_number(reader);
        if (reader->failed || !is_node_type(type) || strlen(path) > sizeof "/tmp" + FS_PATH_MAX)
            return GUEST_EINVAL;
        CHECK(claim_set(fs, path, (enum fs_type)type, stamp));
    }
    return GUEST_OK;
}

struct file fs_load_file(struct fs *fs, struct reader *reader)
{
    uint64_t fixed = reader_number(reader);
    if (fixed == FS_NONE)
        return NODE_FILE(node_find(fs, reader_number(reader)));
    struct archive_entry entry;
    bool exists = fixed <= FS_ROOT || (fs->archive && fixed <= UINT32_MAX &&
                                       archive_entry(fs->archive, (uint32_t)fixed - FS_ROOT, &entry));
    return FIXED_FILE(exists ? (uint32_t)fixed : FS_NONE);
}

void fs_end_load(struct fs *fs)
{
    tree_forget_changes(fs);
    for (uint32_t i = fs->nodes.count; i > 0; i--)
        fs_release(fs, NODE_FILE(fs->nodes.items[i - 1]));
}
