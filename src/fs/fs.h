/* A guest's file system: writable trees at /workspace and /tmp, devices in /dev, and an archive around them.
 * Mounted folders of the host show in those trees, or in a third for mounts that are elsewhere.
 * It follows Linux where POSIX leaves a choice. `now` is always in nanoseconds since 1970. */
#pragma once

#include "fs/archive.h"
#include "fs/content.h"
#include "fs/name.h"
#include "fs/question.h"

#include <sys/queue.h>

/* The error numbers that a guest sees, which are WASI's. */
enum guest_error {
    GUEST_OK = 0,
    GUEST_EACCES = 2,
    GUEST_EBADF = 8,
    GUEST_EBUSY = 10,
    GUEST_EEXIST = 20,
    GUEST_EFAULT = 21,
    GUEST_EFBIG = 22,
    GUEST_EILSEQ = 25,
    GUEST_EINVAL = 28,
    GUEST_EIO = 29,
    GUEST_EISDIR = 31,
    GUEST_ELOOP = 32,
    GUEST_EMFILE = 33,
    GUEST_ENAMETOOLONG = 37,
    GUEST_ENODEV = 43,
    GUEST_ENOENT = 44,
    GUEST_ENOMEM = 48,
    GUEST_ENOSPC = 51,
    GUEST_ENOSYS = 52,
    GUEST_ENOTDIR = 54,
    GUEST_ENOTEMPTY = 55,
    GUEST_ENOTSOCK = 57,
    GUEST_ENOTSUP = 58,
    GUEST_EPERM = 63,
    GUEST_EROFS = 69,
    GUEST_ESPIPE = 70,
    GUEST_ESTALE = 72,
    GUEST_EXDEV = 75,
    GUEST_ENOTCAPABLE = 76,
};

/* Returns from the calling function unless `call` gives GUEST_OK. */
#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        enum guest_error checked_ = (call);                                                                  \
        if (checked_ != GUEST_OK)                                                                            \
            return checked_;                                                                                 \
    } while (0)

enum { FS_ENTRIES_MAX = 10000, FS_MIRRORED_MAX = 500000 };
#define FS_FILE_MAX (UINT64_C(16) << 30)

/* The numbers are WASI's. */
enum fs_type { FS_STREAM = 0, FS_DEVICE = 2, FS_FOLDER = 3, FS_REGULAR = 4, FS_SYMLINK = 7 };

/* The files that never change. */
enum {
    FS_NONE,
    FS_DEV,
    FS_NULL,
    FS_ZERO,
    FS_RANDOM,
    FS_STDIN,
    FS_STDOUT,
    FS_STDERR,
    FS_ROOT, /* the archive's entry N is FS_ROOT + N */
};

/* Any file: a node of the writable trees, or else a fixed one. */
struct file {
    struct node *node;
    uint32_t fixed;
};

#define FIXED_FILE(number) ((struct file){.fixed = (number)})
#define NODE_FILE(pointer) ((struct file){.node = (pointer)})

struct fs_times {
    uint64_t accessed, modified, changed;
};

/* An array of pointers in order. Unlike a hash table it has no keys that a guest could make collide, and the
 * limit on entries keeps an insertion to microseconds. */
struct sorted {
    void **items;
    uint32_t count, capacity;
};

LIST_HEAD(entry_list, fs_entry);

/* Answers a question about a mount, and lends the answer until the next. */
struct fs_host {
    isolet_bytes (*ask)(void *context, isolet_bytes question);
    void *context;
};

/* The members of the next three belong to src/fs. */

/* What is known of the host's file behind a node; see mirror.c. */
struct mirror {
    uint64_t size, identity, stamp;
    uint64_t read_stamp;            /* when the guest last read it; 0 if it never has */
    uint64_t looked, listed, named; /* the epochs in which it was; `named` by its folder's listing */
};

enum mount_kind { MOUNT_NONE, MOUNT_ABOVE /* one is below it */, MOUNT_WRITABLE, MOUNT_READ_ONLY };

struct node {
    uint64_t number;
    enum fs_type type;
    uint32_t links, holds;
    struct fs_times times;
    struct entry_list names;

    struct content content; /* a file's bytes or a link's target */
    bool is_written;
    LIST_ENTRY(node) next_written;

    struct sorted by_name, by_cookie; /* a folder's entries */
    uint64_t next_cookie;
    struct fs_entry *origin; /* where a folder was when the turn began, if it has left */

    bool is_mirrored;
    uint8_t mount; /* enum mount_kind */
    uint16_t mode; /* the host's permissions, which a file keeps when it is moved; or 0 */
    struct mirror host;
};

struct fs {
    const struct archive *archive;
    struct file root;
    struct node workspace, tmp, outside;
    struct sorted nodes; /* all others, by number */
    uint64_t next_number;
    uint32_t entry_count, mirrored_count; /* an entry is in one of the two */
    uint64_t limit, used; /* a file counts once for each link, since each is a file of the result */
    struct spare_blocks spare;
    bool was_full;   /* a call of this turn failed or fell short at the limit */
    bool is_starved; /* a call failed or fell short for want of the host's memory */

    bool has_mounts;
    struct fs_host host;
    uint64_t epoch;
    struct sorted claims;         /* by path */
    struct buffer path, question; /* room to write those in */

    /* What this turn did. */
    struct entry_list added, removed;
    LIST_HEAD(, node) written;
};

/* Allocates nothing. `fs` must be all zeros, and must not move afterwards; `archive` may be NULL.
 * With `bare`, the workspace is the root. */
void fs_init(struct fs *fs, const struct archive *archive, bool bare);
void fs_free(struct fs *fs);

static inline enum guest_error fs_starved(struct fs *fs)
{
    fs->is_starved = true;
    return GUEST_ENOMEM;
}

static inline bool file_exists(struct file file)
{
    return file.node || file.fixed;
}

static inline bool file_is_mirrored(struct file file)
{
    return file.node && file.node->is_mirrored;
}

/* ---- Files ---- */

/* A file that is held outlives its last link, and still counts against the limit. */
void fs_hold(struct file file);
void fs_release(struct fs *fs, struct file file);

struct fs_stat {
    uint64_t device, number, links, size;
    enum fs_type type;
    struct fs_times times;
};

enum fs_type fs_type(const struct fs *fs, struct file file);
struct fs_stat fs_stat(const struct fs *fs, struct file file);
enum guest_error fs_set_times(struct file file, uint64_t accessed, uint64_t modified, int64_t now);

/* GUEST_EROFS unless the guest may change the file or folder. */
enum guest_error fs_check_writable(const struct fs *fs, struct file file);

/* Looks again at a mirrored file that the guest holds, if the host may have changed it. */
enum guest_error fs_refresh(struct fs *fs, struct file file);

/* These are for regular files, and fs_read for links too. A mirrored file is read from the host. A write that
 * fits in part is cut short. */
enum guest_error fs_read_host(struct fs *fs, struct file file, uint64_t offset, char *out, size_t *size);
size_t fs_read(const struct fs *fs, struct file file, uint64_t offset, char *out, size_t size);
enum guest_error fs_write(struct fs *fs, struct file file, uint64_t offset, isolet_bytes bytes, int64_t now,
                          size_t *written);
enum guest_error fs_resize(struct fs *fs, struct file file, uint64_t size, int64_t now);

/* ---- Folders ---- */

/* Gives a file that does not exist if there is none. `name` is not "." or "..". */
struct file fs_child(struct fs *fs, struct file folder, isolet_bytes name);

struct fs_listed {
    isolet_bytes name;
    struct file file;
};

/* Call it before listing a folder from the start. */
enum guest_error fs_prepare_list(struct fs *fs, struct file folder);

/* Gives the first entry from `*cookie` on, which starts at 0, and moves it past that; false at the end.
 * A cookie stays good whatever is added or removed. */
bool fs_list(struct fs *fs, struct file folder, uint64_t *cookie, struct fs_listed *out);

/* ---- Paths ---- */

/* When to follow a symbolic link at the end of a path: with a slash after it, without one, or both. */
enum fs_follow { FS_FOLLOW_NEVER, FS_FOLLOW_IF_SLASH, FS_FOLLOW_UNLESS_SLASH, FS_FOLLOW };

/* Where a path leads. It borrows the path, and holds until the file system changes. */
struct fs_place {
    struct file folder, file; /* the file need not exist */
    isolet_bytes name;
    bool has_slash; /* at its end */
};

enum guest_error fs_resolve(struct fs *fs, struct file folder, isolet_bytes path, enum fs_follow follow,
                            struct fs_place *out);
/* Fails unless there is a file, and a folder if the path ended in a slash. */
enum guest_error fs_check_exists(const struct fs *fs, const struct fs_place *place);

/* Makes an empty file or folder, or a link to `target`, and sets `place->file`. */
enum guest_error fs_create(struct fs *fs, struct fs_place *place, enum fs_type type, isolet_bytes target,
                           int64_t now);
enum guest_error fs_link(struct fs *fs, struct file file, const struct fs_place *to, int64_t now);
enum guest_error fs_rename(struct fs *fs, const struct fs_place *from, const struct fs_place *to,
                           int64_t now);
enum guest_error fs_unlink(struct fs *fs, const struct fs_place *place, int64_t now);
enum guest_error fs_remove_folder(struct fs *fs, const struct fs_place *place, int64_t now);

/* ---- Turns, as wasi.h describes them ---- */

isolet_status fs_check_inputs(const isolet_file *files, size_t count, uint64_t limit);
isolet_status fs_mount(struct fs *fs, isolet_bytes declared, isolet_bytes receipts, int64_t now);
isolet_status fs_begin_turn(struct fs *fs, uint64_t limit, const isolet_file *files, size_t count,
                            int64_t now);
isolet_status fs_make_input_folder(struct fs *fs, const char *path);
isolet_status fs_delete_input(struct fs *fs, const char *path, int64_t now);
isolet_status fs_changes(const struct fs *fs, struct buffer *out);
isolet_status fs_mount_changes(const struct fs *fs, bool of_all_turns, struct buffer *out);

/* ---- Saved state ---- */

uint64_t fs_saved_size(const struct fs *fs);
void fs_save(const struct fs *fs, struct buffer *out);
/* As wasi_list_files and wasi_read_file. */
void fs_list_files(const struct fs *fs, struct buffer *out);
bool fs_read_file(const struct fs *fs, const char *path, struct buffer *out);
/* Appends, for each entry, the start of its path as a field and then a digest as a number. */
void fs_summarize(const struct fs *fs, struct buffer *out);
void fs_save_file(struct file file, struct buffer *out);

/* Fills a new file system. Files without a link last until fs_end_load, so that they can be held first. */
enum guest_error fs_load(struct fs *fs, struct reader *reader, uint64_t limit);
struct file fs_load_file(struct fs *fs, struct reader *reader);
void fs_end_load(struct fs *fs);

/* These come after all else that is saved, and are nothing if there are no mounts. */
void fs_save_mounts(const struct fs *fs, struct buffer *out);
enum guest_error fs_load_mounts(struct fs *fs, struct reader *reader);
