/* The nodes of the writable trees and the entries that name them. For src/fs only. */
#pragma once

#include "fs/fs.h"

enum { WORKSPACE_NUMBER = 1, TMP_NUMBER, FIRST_NUMBER };
#define OUTSIDE_NUMBER (UINT64_C(1) << 63)
enum { FIRST_COOKIE = 2 }; /* after "." and ".." */

typedef int (*sorted_compare)(const void *key, const void *item);

/* The position of the first item that is not less than `key`. */
uint32_t sorted_position(const struct sorted *sorted, const void *key, sorted_compare compare);
/* The item that equals `key`, or NULL. */
void *sorted_find(const struct sorted *sorted, const void *key, sorted_compare compare);
/* Makes room for one insertion. Removals before that insertion do not take the room away. */
bool sorted_reserve(struct sorted *sorted);
void sorted_insert(struct sorted *sorted, uint32_t position, void *item);
void sorted_remove(struct sorted *sorted, uint32_t position);

/* An entry that the turn began with stays on the `removed` list when it goes; its `node` is then NULL unless
 * it named a folder. */
struct fs_entry {
    struct node *folder, *node;
    uint64_t cookie;
    LIST_ENTRY(fs_entry) next_name, next_change;
    enum fs_type type;
    bool is_added;
    uint8_t name_size;
    char name[];
};

static inline isolet_bytes entry_name(const struct fs_entry *entry)
{
    return (isolet_bytes){entry->name, entry->name_size};
}

/* A folder's one entry; NULL for the top of a tree, and a folder that was removed. */
static inline struct fs_entry *folder_entry(const struct node *folder)
{
    return LIST_FIRST(&folder->names);
}

static inline bool is_node_type(uint64_t type)
{
    return type == FS_FOLDER || type == FS_REGULAR || type == FS_SYMLINK;
}

/* The node is held once, and has no link. `number` must be above every other. */
struct node *node_new(struct fs *fs, enum fs_type type, uint64_t number);
struct node *node_find(struct fs *fs, uint64_t number);

/* How many times a byte of the node counts against the limit: once for each link. */
static inline uint64_t node_weight(const struct node *node)
{
    return node->links ? node->links : 1;
}

static inline uint64_t fs_room(const struct fs *fs)
{
    return fs->used < fs->limit ? fs->limit - fs->used : 0;
}

/* Each time stamp of a node is at least `step` nanoseconds after its last, however coarse the clock, because
 * Python's importer rereads a folder only if its time has moved. It holds times as doubles, which can still
 * tell apart two that differ by STAMP_STEP. */
enum { STAMP_STEP = 1000 };
void node_stamp_changed(struct node *node, int64_t now, uint64_t step);
void node_stamp_modified(struct node *node, int64_t now, uint64_t step);

struct fs_entry *folder_find(const struct node *folder, isolet_bytes name);
/* The first entry from `cookie` on, or NULL. */
struct fs_entry *folder_next(const struct node *folder, uint64_t cookie);
/* The one before `entry` in its folder, or NULL. */
struct fs_entry *folder_previous(const struct fs_entry *entry);
/* The entry after `entry` in a walk of all below `top`, parents first; NULL at the end. */
struct fs_entry *tree_next(const struct node *top, const struct fs_entry *entry, bool descend);
/* The length of the folder's path below /workspace or /tmp, with a slash after each name. */
size_t folder_path_size(const struct node *folder);

static inline bool node_is_mount(const struct node *node)
{
    return node->mount >= MOUNT_WRITABLE;
}

/* Appends the path of a name in a folder, as it is now or was at the start of the turn, and a NUL. It is
 * relative to /workspace, or else absolute. False, with nothing added, unless it is there or below a mount.
 */
bool tree_put_path(const struct node *folder, isolet_bytes name, bool at_start, struct buffer *out);
/* The node at such a path, or NULL. It follows no link, and asks the host nothing. */
struct node *tree_find(const struct fs *fs, const char *path, bool *is_below_mount);

/* Checks the name and reserves all that entry_attach needs. The caller attaches the entry or frees it. */
enum guest_error entry_prepare(struct fs *fs, struct node *folder, isolet_bytes name, struct fs_entry **out);
void entry_attach(struct fs *fs, struct fs_entry *entry, struct node *node);
void entry_detach(struct fs *fs, struct fs_entry *entry);

/* Gives a node one more name, if the limits allow. */
enum guest_error tree_link(struct fs *fs, struct node *folder, isolet_bytes name, struct node *node);

enum guest_error check_link_target(isolet_bytes target);

void tree_forget_changes(struct fs *fs);

/* ---- mirror.c ---- */

/* The host had a file at this path, which the guest has changed, moved or removed. */
struct claim {
    uint64_t stamp;
    enum fs_type type;
    char path[];
};

struct claim *claim_find(const struct fs *fs, const char *path);
enum guest_error claim_set(struct fs *fs, const char *path, enum fs_type type, uint64_t stamp);

/* Brings a folder's entry of that name up to date with the host, if the folder is in a mount. */
enum guest_error mirror_look(struct fs *fs, struct node *folder, isolet_bytes name);

enum owning { OWN_TO_KEEP, OWN_TO_EMPTY, OWN_TO_REMOVE };

/* Makes a node an ordinary one, unless it is one already or NULL. */
enum guest_error mirror_own(struct fs *fs, struct node *node, enum owning why);
/* The same for all below it too, so that it can move. */
enum guest_error mirror_own_tree(struct fs *fs, struct node *top);

enum guest_error mirror_settle(struct fs *fs, const struct change *receipt);
