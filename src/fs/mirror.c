/* Shows a mounted folder in the writable trees. Nothing here touches the host: it only asks questions.
 *
 * When the guest looks up or lists a name below a mount, what the host has there gets a *mirrored* node. That
 * holds no content and counts against no limit, and each read of it is a question. Whenever the host may have
 * changed, at each turn and after each wait, a new epoch begins, in which each node is looked at again before
 * it is used.
 *
 * Before the guest changes, moves or removes a mirrored node, it must *own* it. The node is then an ordinary
 * one, and a *claim* on its path hides whatever the host has there. The claim keeps the stamp that the host's
 * file had when the guest last read it, which is how applying knows a conflict. A receipt for an applied
 * change undoes all this. */
#include "fs/tree.h"

#include <stdlib.h>

/* ---- Where a node is ---- */

static struct node *parent_of(const struct node *node)
{
    return folder_entry(node) ? folder_entry(node)->folder : NULL;
}

/* A folder that this turn made or moved has nothing of the host's in it. */
static bool shows_host(const struct node *folder)
{
    for (; !node_is_mount(folder); folder = parent_of(folder))
        if (!folder_entry(folder) || folder_entry(folder)->is_added)
            return false;
    return true;
}

enum guest_error fs_check_writable(const struct fs *fs, struct file file)
{
    const struct node *node = file.node;
    while (fs->has_mounts && node && !node_is_mount(node) && parent_of(node))
        node = parent_of(node);
    return !node || node == &fs->outside || node->mount == MOUNT_READ_ONLY ? GUEST_EROFS : GUEST_OK;
}

/* The path of a name in a folder, or of the folder for an empty name. Lent until the next call. */
static const char *path_of(struct fs *fs, const struct node *folder, isolet_bytes name)
{
    buffer_truncate(&fs->path, 0);
    if (name.size == 0 && !node_is_mount(folder) && folder_entry(folder)) {
        name = entry_name(folder_entry(folder));
        folder = parent_of(folder);
    }
    bool is_put = tree_put_path(folder, name, false, &fs->path);
    fs->is_starved |= fs->path.status != ISOLET_OK;
    return is_put ? fs->path.data : "/";
}

/* ---- Claims ---- */

static int by_path(const void *path, const void *claim)
{
    return strcmp(path, ((const struct claim *)claim)->path);
}

struct claim *claim_find(const struct fs *fs, const char *path)
{
    return sorted_find(&fs->claims, path, by_path);
}

static bool is_claimed(struct fs *fs, const struct node *folder, isolet_bytes name)
{
    return fs->claims.count && claim_find(fs, path_of(fs, folder, name));
}

enum guest_error claim_set(struct fs *fs, const char *path, enum fs_type type, uint64_t stamp)
{
    struct claim *claim = claim_find(fs, path);
    if (!claim) {
        if (fs->claims.count >= FS_ENTRIES_MAX)
            return GUEST_ENOSPC;
        claim = sorted_reserve(&fs->claims) ? malloc(sizeof *claim + strlen(path) + 1) : NULL;
        if (!claim)
            return fs_starved(fs);
        memcpy(claim->path, path, strlen(path) + 1);
        sorted_insert(&fs->claims, sorted_position(&fs->claims, path, by_path), claim);
    }
    claim->type = type;
    claim->stamp = stamp;
    return GUEST_OK;
}

static void claim_drop(struct fs *fs, const char *path)
{
    struct claim *claim = claim_find(fs, path);
    if (claim)
        sorted_remove(&fs->claims, sorted_position(&fs->claims, path, by_path));
    free(claim);
}

/* ---- Asking the host ---- */

/* The answer is lent until the next question. It may come from a forged journal. */
static enum guest_error ask(struct fs *fs, enum question_kind kind, const char *path, uint64_t identity,
                            uint64_t block, struct reader *answer)
{
    buffer_truncate(&fs->question, 0);
    buffer_put_number(&fs->question, kind);
    buffer_put_string(&fs->question, path);
    buffer_put_number(&fs->question, identity);
    buffer_put_number(&fs->question, block);
    if (fs->question.status || fs->is_starved)
        return fs_starved(fs);
    *answer = (struct reader){fs->host.ask(fs->host.context, buffer_bytes(&fs->question)), false};
    uint64_t error = reader_number(answer);
    return answer->failed || error > GUEST_ENOTCAPABLE ? GUEST_EIO : (enum guest_error)error;
}

/* ---- Following the host ---- */

static bool is_fresh(const struct fs *fs, const struct node *node)
{
    return !node->is_mirrored || node->host.looked == fs->epoch;
}

static struct fs_entry *last_below(struct fs_entry *entry)
{
    while (entry->node->by_cookie.count)
        entry = entry->node->by_cookie.items[entry->node->by_cookie.count - 1];
    return entry;
}

/* Takes out what the host no longer has. What the guest owns stays, with the folders above it. So does what
 * was looked at in this epoch, since the call in progress may be using it. */
static void forget(struct fs *fs, struct fs_entry *top)
{
    for (struct fs_entry *entry = last_below(top), *next = NULL; entry; entry = next) {
        struct fs_entry *before = folder_previous(entry);
        next = entry == top ? NULL : before ? last_below(before) : folder_entry(entry->folder);
        if (!is_fresh(fs, entry->node) && entry->node->by_cookie.count == 0)
            entry_detach(fs, entry);
    }
}

/* Finds the entry of a name that the host has with this type, or makes it. */
static enum guest_error show(struct fs *fs, struct node *folder, isolet_bytes name, enum fs_type type,
                             struct fs_entry **entry)
{
    *entry = folder_find(folder, name);
    if (*entry && (*entry)->type != type) {
        forget(fs, *entry);
        *entry = folder_find(folder, name);
    }
    if (*entry || is_claimed(fs, folder, name))
        return GUEST_OK;
    if (fs->mirrored_count >= FS_MIRRORED_MAX)
        return GUEST_ENOSPC;
    CHECK(entry_prepare(fs, folder, name, entry));
    struct node *node = node_new(fs, type, fs->next_number);
    if (!node) {
        free(*entry);
        return fs_starved(fs);
    }
    node->is_mirrored = true;
    entry_attach(fs, *entry, node);
    fs_release(fs, NODE_FILE(node));
    return GUEST_OK;
}

static enum guest_error describe(struct fs *fs, struct node *node, const struct host_file *file,
                                 isolet_bytes target)
{
    if (file->type == FS_SYMLINK && node->type == FS_SYMLINK) {
        content_resize(&node->content, NULL, 0);
        if (content_write(&node->content, &fs->spare, 0, target) < target.size)
            return fs_starved(fs);
    }
    if (file->stamp != node->host.stamp || file->type == FS_FOLDER)
        node->times = (struct fs_times){file->modified, file->modified, file->modified};
    node->mode = file->mode & 0777;
    node->host.size = node->type == FS_REGULAR ? size_min(file->size, INT64_MAX) : node->content.size;
    node->host.identity = file->identity;
    node->host.stamp = file->stamp;
    node->host.looked = fs->epoch;
    return GUEST_OK;
}

/* A descriptor must not go on in the middle of another file than it was opened on. */
static bool is_replaced_while_open(const struct node *node, const struct host_file *file)
{
    return node->holds && node->host.identity && node->host.identity != file->identity;
}

enum guest_error mirror_look(struct fs *fs, struct node *folder, isolet_bytes name)
{
    struct fs_entry *entry = folder_find(folder, name);
    if (entry ? is_fresh(fs, entry->node)
              : folder->host.listed == fs->epoch || !shows_host(folder) || is_claimed(fs, folder, name))
        return GUEST_OK;
    struct reader answer;
    enum guest_error error = ask(fs, ASK_LOOK, path_of(fs, folder, name), 0, 0, &answer);
    if (error == GUEST_ENOENT && entry)
        forget(fs, entry);
    if (error)
        return error == GUEST_ENOENT ? GUEST_OK : error;
    struct host_file file;
    host_file_read(&answer, &file);
    isolet_bytes target = reader_field(&answer);
    if (answer.failed || !is_node_type(file.type) || (file.type == FS_SYMLINK && check_link_target(target)))
        return GUEST_EIO;
    uint64_t read_stamp = entry ? entry->node->host.read_stamp : 0;
    if (entry && is_replaced_while_open(entry->node, &file))
        forget(fs, entry);
    CHECK(show(fs, folder, name, (enum fs_type)file.type, &entry));
    if (!entry)
        return GUEST_OK;
    entry->node->host.read_stamp = read_stamp;
    return describe(fs, entry->node, &file, target);
}

enum guest_error fs_refresh(struct fs *fs, struct file file)
{
    const struct fs_entry *entry = file.node && !is_fresh(fs, file.node) ? folder_entry(file.node) : NULL;
    char name[FS_NAME_MAX]; /* the entry may go */
    if (!entry)
        return GUEST_OK;
    return mirror_look(fs, entry->folder,
                       (isolet_bytes){memcpy(name, entry->name, entry->name_size), entry->name_size});
}

enum guest_error fs_prepare_list(struct fs *fs, struct file file)
{
    struct node *folder = file.node;
    if (!fs->has_mounts || !folder || folder->type != FS_FOLDER || folder->host.listed == fs->epoch ||
        !shows_host(folder))
        return GUEST_OK;
    struct reader answer;
    enum guest_error error = ask(fs, ASK_LIST, path_of(fs, folder, LITERAL("")), 0, 0, &answer);
    if (error && error != GUEST_ENOENT)
        return error;
    while (answer.rest.size) {
        uint64_t type = reader_number(&answer);
        isolet_bytes name = reader_field(&answer);
        struct fs_entry *entry = NULL;
        if (answer.failed || !is_node_type(type))
            return GUEST_EIO;
        error = show(fs, folder, name, (enum fs_type)type, &entry);
        if (error && error != GUEST_EILSEQ && error != GUEST_ENAMETOOLONG) /* no guest could name those */
            return error;
        if (entry)
            entry->node->host.named = fs->epoch;
    }
    for (uint32_t i = folder->by_name.count; i--;) {
        struct fs_entry *entry = folder->by_name.items[i];
        if (!is_fresh(fs, entry->node) && entry->node->host.named != fs->epoch)
            forget(fs, entry);
    }
    folder->host.listed = fs->epoch;
    return GUEST_OK;
}

/* ---- Reading ---- */

/* Lends the bytes from `offset` to the end of its block. They are none if the file has shrunk. */
static enum guest_error read_block(struct fs *fs, struct node *node, uint64_t offset, isolet_bytes *out)
{
    struct reader answer;
    if (!folder_entry(node))
        return GUEST_ESTALE;
    *out = LITERAL("");
    if (offset < node->host.size) {
        CHECK(ask(fs, ASK_READ, path_of(fs, node, LITERAL("")), node->host.identity, offset / HOST_BLOCK,
                  &answer));
        reader_take(&answer, size_min(offset % HOST_BLOCK, answer.rest.size));
        *out = (isolet_bytes){answer.rest.data, size_min(answer.rest.size, node->host.size - offset)};
    }
    node->host.read_stamp = node->host.stamp;
    return GUEST_OK;
}

enum guest_error fs_read_host(struct fs *fs, struct file file, uint64_t offset, char *out, size_t *size)
{
    size_t done = 0;
    for (isolet_bytes block = {.size = 1}; done < *size && block.size; done += block.size) {
        CHECK(read_block(fs, file.node, offset + done, &block));
        block.size = size_min(block.size, *size - done);
        memcpy(out + done, block.data, block.size);
    }
    *size = done;
    return GUEST_OK;
}

/* ---- Owning ---- */

static enum guest_error check_room(struct fs *fs, uint64_t claims, uint64_t entries, uint64_t bytes)
{
    fs->was_full |= bytes > fs_room(fs);
    bool fits = fs->claims.count + claims <= FS_ENTRIES_MAX && fs->entry_count + entries <= FS_ENTRIES_MAX &&
                bytes <= size_min(fs_room(fs), FS_FILE_MAX);
    return fits ? GUEST_OK : GUEST_ENOSPC;
}

static enum guest_error copy_content(struct fs *fs, struct node *node)
{
    for (isolet_bytes block = {.size = 1}; block.size;) {
        CHECK(read_block(fs, node, node->content.size, &block));
        if (content_write(&node->content, &fs->spare, node->content.size, block) < block.size)
            return fs_starved(fs);
    }
    return GUEST_OK;
}

static void set_mirrored(struct fs *fs, struct node *node, bool is_mirrored)
{
    int step = is_mirrored ? 1 : -1;
    node->is_mirrored = is_mirrored;
    fs->mirrored_count += step;
    fs->entry_count -= step;
}

enum guest_error mirror_own(struct fs *fs, struct node *node, enum owning why)
{
    if (!node || !node->is_mirrored)
        return GUEST_OK;
    if (!folder_entry(node) || !is_fresh(fs, node))
        return GUEST_ESTALE;
    CHECK(fs_check_writable(fs, NODE_FILE(node)));
    bool keeps = why == OWN_TO_KEEP || (why == OWN_TO_REMOVE && node->holds);
    CHECK(check_room(fs, 1, why != OWN_TO_REMOVE, keeps ? node->host.size : 0));
    /* Moving a file or adding to it is no sign that the program has seen what the host has made of it. */
    uint64_t stamp = node->host.read_stamp ?: node->host.stamp;
    enum guest_error error = keeps && node->type == FS_REGULAR ? copy_content(fs, node) : GUEST_OK;
    error = error
                ?: claim_set(fs, path_of(fs, node, LITERAL("")), node->type,
                             node->type == FS_REGULAR ? stamp : node->host.stamp);
    if (error ? node->type == FS_REGULAR : !keeps)
        content_resize(&node->content, &fs->spare, 0);
    CHECK(error);
    fs->used += node->content.size;
    set_mirrored(fs, node, false);
    return GUEST_OK;
}

static enum guest_error refresh_children(struct fs *fs, struct node *folder)
{
    CHECK(fs_prepare_list(fs, NODE_FILE(folder)));
    if (folder->by_name.count > FS_ENTRIES_MAX)
        return GUEST_ENOSPC;
    for (uint32_t i = folder->by_name.count; i--;)
        CHECK(fs_refresh(fs, NODE_FILE(((struct fs_entry *)folder->by_name.items[i])->node)));
    return GUEST_OK;
}

/* It counts first, so that a folder which is too large takes nothing of the limits. */
enum guest_error mirror_own_tree(struct fs *fs, struct node *top)
{
    uint64_t count = top->is_mirrored, bytes = 0;
    CHECK(refresh_children(fs, top));
    for (const struct fs_entry *entry = folder_next(top, 0); entry; entry = tree_next(top, entry, true)) {
        count += entry->node->is_mirrored;
        bytes += entry->node->is_mirrored ? entry->node->host.size : 0;
        CHECK(check_room(fs, count, count, bytes));
        CHECK(refresh_children(fs, entry->node));
    }
    for (const struct fs_entry *entry = folder_next(top, 0); entry; entry = tree_next(top, entry, true)) {
        /* Applying makes folders anew, so a file takes over the privacy of those that it was in. */
        unsigned above = entry->folder->mode ?: 0777;
        entry->node->mode &= 0700 | (above & 0010 ? 0070 : 0) | (above & 0001 ? 0007 : 0);
        CHECK(mirror_own(fs, entry->node, OWN_TO_KEEP));
    }
    return mirror_own(fs, top, OWN_TO_KEEP);
}

/* ---- Receipts ---- */

/* The host now has the file and the folders above it. */
static void give_back(struct fs *fs, struct node *file, uint64_t stamp)
{
    fs->used -= file->content.size;
    content_resize(&file->content, &fs->spare, 0);
    for (struct node *node = file; !node_is_mount(node); node = parent_of(node)) {
        if (node->is_mirrored || node->mount)
            continue;
        claim_drop(fs, path_of(fs, node, LITERAL("")));
        node->host = (struct mirror){.read_stamp = node == file ? stamp : 0};
        set_mirrored(fs, node, true);
    }
}

enum guest_error mirror_settle(struct fs *fs, const struct change *receipt)
{
    bool is_mounted = false;
    struct node *node = tree_find(fs, receipt->path, &is_mounted);
    if (!is_mounted || (node && node->is_mirrored))
        return GUEST_OK;
    node = node && node->type == FS_REGULAR ? node : NULL;
    if (!node && !receipt->sum) {
        claim_drop(fs, receipt->path);
    } else if (node && node->links == 1 && content_checksum(&node->content) == receipt->sum &&
               fs->mirrored_count + FS_PATH_MAX < FS_MIRRORED_MAX) {
        give_back(fs, node, receipt->stamp);
    } else if (node || claim_find(fs, receipt->path)) {
        /* The program has changed it again since. With neither, the turn that wrote it may have been rolled
         * back. */
        return claim_set(fs, receipt->path, FS_REGULAR, receipt->stamp);
    }
    return GUEST_OK;
}
