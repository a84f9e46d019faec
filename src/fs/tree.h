/* The nodes of the writable trees and the entries that name them. For src/fs only. */
#pragma once

#include "fs/fs.h"

enum { WORKSPACE_NUMBER = 1, TMP_NUMBER, FIRST_NUMBER };
enum { FIRST_COOKIE = 2 }; /* after "." and ".." */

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

/* A folder's one entry; NULL for /workspace, /tmp and a folder that was removed. */
static inline struct fs_entry *folder_entry(const struct node *folder)
{
    return LIST_FIRST(&folder->names);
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
/* The entry after `entry` in a walk of all below `top`, parents first; NULL at the end. */
struct fs_entry *tree_next(const struct node *top, const struct fs_entry *entry, bool descend);
/* The length of the folder's path below /workspace or /tmp, with a slash after each name. */
size_t folder_path_size(const struct node *folder);

/* Checks the name and reserves all that entry_attach needs. The caller attaches the entry or frees it. */
enum guest_error entry_prepare(struct fs *fs, struct node *folder, isolet_bytes name, struct fs_entry **out);
void entry_attach(struct fs *fs, struct fs_entry *entry, struct node *node);
void entry_detach(struct fs *fs, struct fs_entry *entry);

/* Gives a node one more name, if the limits allow. */
enum guest_error tree_link(struct fs *fs, struct node *folder, isolet_bytes name, struct node *node);

enum guest_error check_link_target(isolet_bytes target);

void tree_forget_changes(struct fs *fs);
