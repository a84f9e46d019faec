/* Writes a program's changes to the host's folders. It first judges them all, and writes none if one is in
 * conflict. A move is a write and a deletion, so to lose nothing on a failure half-way it goes from the
 * harmless to the harmful: it makes new files, replaces old ones, and deletes last. Each change is judged
 * again just before. It makes no link. */
#include "fs/mounts.h"
#include "os/draft.h"
#include "os/lacking.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { CONFLICTS_SHOWN = 5, PIECE = 8192 };

/* In the order that they are taken. A write is obstructed if a deletion must clear its way. */
enum phase { PHASE_NEW, PHASE_REPLACING, PHASE_OBSTRUCTED, PHASE_DELETING, PHASE_FOLDERS, PHASE_DONE };

struct step {
    struct change change;
    enum phase phase;
    struct stat judged; /* the host's file, then */
};

struct applying {
    struct buffer steps;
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
    bool is_obstructed; /* by something that is no folder, on the way to it */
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
    target->is_obstructed = errno == ENOTDIR || errno == ELOOP;
    bool is_absent = errno == ENOENT || target->is_obstructed;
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

static bool is_below(const char *path, const char *folder)
{
    return bytes_start_with(bytes_from(path), bytes_from(folder)) && path[strlen(folder)] == '/';
}

static bool clears_way(const struct step *step, const char *path)
{
    const char *own = step->change.path;
    return step->change.kind != CHANGE_WRITE &&
           (step->change.kind == CHANGE_DELETE ? is_below(path, own) || is_below(own, path)
                                               : is_below(own, path) || strcmp(own, path) == 0);
}

static isolet_status judge(const struct applying *self, struct step *step, const struct target *target)
{
    const struct change *change = &step->change;
    step->judged = target->status;
    if (change->kind != CHANGE_WRITE)
        step->phase = change->kind == CHANGE_DELETE ? PHASE_DELETING : PHASE_FOLDERS;
    else if (target->is_obstructed || target->stamp == STAMP_FOLDER)
        step->phase = PHASE_OBSTRUCTED;
    else
        step->phase = target->stamp == STAMP_ABSENT ? PHASE_NEW : PHASE_REPLACING;
    if (change->kind != CHANGE_WRITE || !target->is_obstructed)
        return ISOLET_OK;
    FOR_EACH (struct step, other, self->steps)
        if (other->change.kind == CHANGE_DELETE && is_below(change->path, other->change.path))
            return ISOLET_OK;
    errno = ENOTDIR;
    return fail_at(change);
}

static isolet_status read_steps(struct applying *self, isolet_bytes changes)
{
    struct reader reader = {changes, false};
    for (struct step step = {0}; change_read(&reader, &step.change);) {
        reader.failed |= step.change.kind > CHANGE_WRITE;
        buffer_put(&self->steps, &step, sizeof step);
    }
    return reader.failed ? fail(ISOLET_E_ARGUMENT, "these bytes are not the changes of a run")
                         : buffer_check(&self->steps, "the list of changes");
}

static isolet_status judge_all(const struct applying *self, struct buffer *names)
{
    size_t count = 0;
    FOR_EACH (struct step, step, self->steps) {
        const struct change *change = &step->change;
        struct target target;
        isolet_status status = find_target(self, change, false, &target) ?: judge(self, step, &target);
        if (status == ISOLET_OK && !may_replace(self, change, &target) && !is_done(change, &target) &&
            count++ < CONFLICTS_SHOWN)
            buffer_printf(names, "%s\"%.120s\"", names->size ? ", " : "", change->path);
        if (target.folder >= 0)
            close(target.folder);
        TRY(status);
    }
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

/* A file keeps its permissions, also when it is moved onto another, and, where this user may give it away,
 * its owner. */
static bool write_file(struct applying *self, const struct change *change, const struct target *target)
{
    struct draft draft;
    bool replaces = S_ISREG(target->status.st_mode);
    bool has_own_mode = !replaces || (change->mode && target->stamp == change->stamp);
    mode_t mode = (has_own_mode ? (mode_t)change->mode : target->status.st_mode) & 0777;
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

/* Replacing or deleting one name of a file changes the stamp that its other names show. */
static bool has_only_lost_a_name(const struct stat *before, const struct stat *now)
{
    return now->st_nlink < before->st_nlink && now->st_ino == before->st_ino &&
           now->st_size == before->st_size &&
           memcmp(&now->st_mtim, &before->st_mtim, sizeof now->st_mtim) == 0;
}

static isolet_status carry_out(struct applying *self, const struct step *step, struct target *target)
{
    const struct change *change = &step->change;
    if (!is_done(change, target)) {
        if (!may_replace(self, change, target) && !has_only_lost_a_name(&step->judged, &target->status))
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

static isolet_status take_step(struct applying *self, struct step *step)
{
    struct target target;
    step->phase = PHASE_DONE;
    isolet_status status = find_target(self, &step->change, step->change.kind == CHANGE_WRITE, &target)
                               ?: carry_out(self, step, &target);
    if (target.folder >= 0)
        close(target.folder);
    return status;
}

static isolet_status clear_way(struct applying *self, const char *path)
{
    for (enum phase phase = PHASE_DELETING; phase < PHASE_DONE; phase++)
        FOR_EACH (struct step, step, self->steps)
            TRY(step->phase == phase && clears_way(step, path) ? take_step(self, step) : ISOLET_OK);
    return ISOLET_OK;
}

static isolet_status take_steps(struct applying *self)
{
    for (enum phase phase = 0; phase < PHASE_DONE; phase++)
        FOR_EACH (struct step, step, self->steps) {
            if (step->phase != phase)
                continue;
            TRY(phase == PHASE_OBSTRUCTED ? clear_way(self, step->change.path) : ISOLET_OK);
            TRY(take_step(self, step));
        }
    return ISOLET_OK;
}

isolet_status mounts_apply(const isolet_mounts *mounts, isolet_bytes changes, bool force,
                           struct buffer *receipts)
{
    struct applying self = {.steps = TRUSTED_BUFFER,
                            .mounts = mounts,
                            .force = force,
                            .receipts = receipts,
                            .earlier = receipts ? receipts->size : 0};
    struct buffer names = TRUSTED_BUFFER;
    isolet_status status = read_steps(&self, changes) ?: judge_all(&self, &names) ?: take_steps(&self);
    buffer_clear(&names);
    buffer_clear(&self.steps);
    if (receipts)
        mount_await_stamp(&self.newest);
    return status;
}
