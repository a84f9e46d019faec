/* Writes a program's changes to the host's folders. It first judges them all, and writes none if one is in
 * conflict. It then deletes files, removes the folders that this has emptied, and writes files, and judges
 * each again just before. It makes no link, and deletes none. */
#include "fs/mounts.h"
#include "os/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { CONFLICTS_SHOWN = 5, PIECE = 8192 };

struct applying {
    const isolet_mounts *mounts;
    bool force;
    struct buffer *receipts;
    size_t earlier;     /* bytes of them that came before this */
    struct stat newest; /* the last file written */
    isolet_bytes swept; /* the path of its folder */
};

/* A change's place on the host. */
struct target {
    int folder; /* -1 if there is none yet */
    const char *name;
    struct stat status;
    uint64_t stamp;
};

static isolet_status fail_at(const struct change *change)
{
    if (errno == ENOTDIR || errno == ELOOP)
        return fail(ISOLET_E_CONFLICT,
                    "cannot apply \"%.200s\": on the host, a link or a file is in the place of its folder",
                    change->path);
    return fail(ISOLET_E_SYSTEM, "cannot apply \"%.200s\": %m", change->path);
}

/* The caller closes the folder, whatever the outcome. */
static isolet_status find_target(const struct applying *self, const struct change *change, bool makes_folders,
                                 struct target *target)
{
    const char *below = NULL;
    const struct mount *mount = mounts_find(self->mounts, change->path, &below);
    *target = (struct target){.folder = -1, .stamp = STAMP_ABSENT};
    if (!mount || mount->is_read_only)
        return fail(ISOLET_E_ARGUMENT, "cannot apply \"%.200s\": it is in no writable mount of those given",
                    change->path);
    target->folder = mount_open_parent(mount, below, makes_folders, &target->name);
    if (target->folder >= 0 &&
        fstatat(target->folder, target->name, &target->status, AT_SYMLINK_NOFOLLOW) == 0) {
        target->stamp = mount_stamp(&target->status);
        return ISOLET_OK;
    }
    bool is_absent = errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    return is_absent && (target->folder >= 0 || !makes_folders) ? ISOLET_OK : fail_at(change);
}

/* ---- Judging ---- */

static bool has_content(const struct target *target, isolet_bytes content)
{
    struct stat status;
    char piece[PIECE];
    bool may_have = S_ISREG(target->status.st_mode) && (uint64_t)target->status.st_size == content.size;
    int fd = may_have ? mount_open_file(target->folder, target->name, &status) : -1;
    if (fd < 0)
        return false;
    size_t at = 0;
    ssize_t size = 0;
    while ((size = read(fd, piece, sizeof piece)) > 0 && (size_t)size <= content.size - at &&
           memcmp(piece, content.data + at, (size_t)size) == 0)
        at += (size_t)size;
    close(fd);
    return size == 0 && at == content.size;
}

/* A folder that has taken a deleted file's place may be the program's own. */
static bool is_done(const struct change *change, const struct target *target)
{
    if (change->kind == CHANGE_WRITE)
        return has_content(target, change->content);
    return target->stamp == STAMP_ABSENT ||
           (change->kind == CHANGE_DELETE) == (target->stamp == STAMP_FOLDER);
}

/* What the same session has applied since its turn began is no conflict. */
static bool is_own_work(const struct applying *self, const struct change *change, const struct target *target)
{
    struct reader reader = {{self->earlier ? self->receipts->data : "", self->earlier}, false};
    for (struct change receipt; change_read(&reader, &receipt);)
        if (receipt.stamp == target->stamp && strcmp(receipt.path, change->path) == 0)
            return true;
    return false;
}

/* Only an empty folder is ever removed, so that can lose nothing. */
static bool may_replace(const struct applying *self, const struct change *change, const struct target *target)
{
    return self->force || target->stamp == change->stamp || change->kind == CHANGE_REMOVE_FOLDER ||
           (change->stamp == STAMP_FOLDER && target->stamp == STAMP_ABSENT) ||
           is_own_work(self, change, target);
}

static isolet_status judge_all(const struct applying *self, isolet_bytes changes, struct buffer *names)
{
    struct reader reader = {changes, false};
    size_t count = 0;
    for (struct change change; change_read(&reader, &change);) {
        struct target target;
        isolet_status status = find_target(self, &change, false, &target);
        if (status == ISOLET_OK && !may_replace(self, &change, &target) && !is_done(&change, &target) &&
            count++ < CONFLICTS_SHOWN)
            buffer_printf(names, "%s\"%.120s\"", names->size ? ", " : "", change.path);
        if (target.folder >= 0)
            close(target.folder);
        TRY(status);
    }
    if (reader.failed)
        return fail(ISOLET_E_ARGUMENT, "these bytes are not the changes of a run");
    if (count > CONFLICTS_SHOWN)
        buffer_printf(names, " and %zu more", count - CONFLICTS_SHOWN);
    TRY(buffer_check(names, "the names"));
    if (count)
        return fail(
            ISOLET_E_CONFLICT,
            "nothing was applied, since the host has changed %.*s meanwhile; force replaces %s all the same",
            (int)names->size, names->data, count > 1 ? "them" : "it");
    return ISOLET_OK;
}

/* ---- Writing ---- */

static bool write_whole(int fd, isolet_bytes bytes)
{
    for (size_t at = 0; at < bytes.size;) {
        ssize_t size = write(fd, bytes.data + at, bytes.size - at);
        if (size < 0 && errno != EINTR)
            return false;
        at += size < 0 ? 0 : (size_t)size;
    }
    return true;
}

/* A file keeps its permissions and, where this user may give it away, its owner. */
static bool write_file(struct applying *self, const struct change *change, const struct target *target)
{
    struct draft draft;
    bool replaces = S_ISREG(target->status.st_mode);
    mode_t mode = (replaces ? target->status.st_mode : (mode_t)change->mode) & 0777;
    isolet_bytes folder = {change->path, (size_t)(target->name - change->path)};
    if (!self->swept.data || !bytes_equal(folder, self->swept))
        drafts_sweep(target->folder);
    self->swept = folder;
    if (!draft_open(&draft, target->folder, mode ?: 0666))
        return false;
    if (replaces)
        (void)!fchown(draft.fd, target->status.st_uid, target->status.st_gid);
    return draft_finish(&draft, target->name,
                        write_whole(draft.fd, change->content) &&
                            (!replaces || (fchmod(draft.fd, mode) == 0 && fsync(draft.fd) == 0)));
}

static isolet_status carry_out(struct applying *self, const struct change *change, struct target *target)
{
    if (!is_done(change, target)) {
        if (!may_replace(self, change, target))
            return fail(ISOLET_E_CONFLICT, "the host changed \"%.200s\" while the changes were being applied",
                        change->path);
        bool is_folder = change->kind == CHANGE_REMOVE_FOLDER;
        if (change->kind == CHANGE_WRITE
                ? !write_file(self, change, target)
                : unlinkat(target->folder, target->name, is_folder ? AT_REMOVEDIR : 0) != 0)
            return is_folder && (errno == ENOTEMPTY || errno == EEXIST) ? ISOLET_OK : fail_at(change);
    }
    struct change receipt = {.path = change->path, .kind = change->kind, .sum = change->sum};
    if (change->kind == CHANGE_WRITE &&
        fstatat(target->folder, target->name, &self->newest, AT_SYMLINK_NOFOLLOW) == 0)
        receipt.stamp = mount_stamp(&self->newest);
    if (!self->receipts)
        return ISOLET_OK;
    size_t size = self->receipts->size;
    change_put_head(&receipt, self->receipts);
    buffer_put_field(self->receipts, LITERAL(""));
    isolet_status status = buffer_check(self->receipts, "the list of what was applied since the last turn");
    buffer_truncate(self->receipts, status == ISOLET_OK ? self->receipts->size : size);
    return status;
}

static isolet_status carry_out_all(struct applying *self, isolet_bytes changes, enum change_kind kind)
{
    struct reader reader = {changes, false};
    for (struct change change; change_read(&reader, &change);) {
        struct target target;
        if (change.kind != kind)
            continue;
        isolet_status status =
            find_target(self, &change, kind == CHANGE_WRITE, &target) ?: carry_out(self, &change, &target);
        if (target.folder >= 0)
            close(target.folder);
        TRY(status);
    }
    return ISOLET_OK;
}

isolet_status mounts_apply(const isolet_mounts *mounts, isolet_bytes changes, bool force,
                           struct buffer *receipts)
{
    struct applying self = {
        .mounts = mounts, .force = force, .receipts = receipts, .earlier = receipts ? receipts->size : 0};
    struct buffer names = TRUSTED_BUFFER;
    isolet_status status = judge_all(&self, changes, &names);
    buffer_clear(&names);
    for (enum change_kind kind = 0; status == ISOLET_OK && kind <= CHANGE_WRITE; kind++)
        status = carry_out_all(&self, changes, kind);
    if (receipts)
        mount_await_stamp(&self.newest);
    return status;
}
