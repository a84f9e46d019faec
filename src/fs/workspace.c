/* How files enter and leave /workspace. The caller's mounts and files are put in place before a turn. After
 * it, the lists that tree.c keeps give every path that may have changed, and the report says what is at each
 * of those paths now. */
#include "base/base.h"
#include "base/json.h"
#include "fs/tree.h"
#include "os/pages.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- The caller's files ---- */

static const char *path_fault(isolet_bytes path)
{
    if (path.size == 0)
        return "is empty";
    if (*path.data == '/')
        return "is absolute; give one relative to the working directory";
    if (path.size > FS_PATH_MAX)
        return "is longer than 4095 bytes";
    if (!utf8_is_valid(path))
        return "is not UTF-8";
    isolet_bytes name = {0};
    for (isolet_bytes rest = path; rest.size;) {
        name = path_take_name(&rest);
        if (bytes_equal(name, LITERAL("..")))
            return "has a \"..\" part";
        if (name.size > FS_NAME_MAX)
            return "has a part longer than 255 bytes";
    }
    return name_is_dots(name) || path.data[path.size - 1] == '/' ? "names a folder" : NULL;
}

static isolet_status fail_past_limit(uint64_t limit)
{
    return fail(ISOLET_E_LIMIT, "the files are past the \"files\" limit of %" PRIu64 " bytes and %d entries",
                limit, FS_ENTRIES_MAX);
}

static isolet_status check_path(const char *text)
{
    isolet_bytes path = bytes_from(text);
    const char *fault = path_fault(path);
    return fault ? fail(ISOLET_E_ARGUMENT, "the file path \"%.200s\" %s", path.data, fault) : ISOLET_OK;
}

isolet_status fs_check_inputs(const isolet_file *files, size_t count, uint64_t limit)
{
    if (count && !files)
        return fail(ISOLET_E_ARGUMENT, "files is NULL, but file_count is %zu", count);
    if (count > FS_ENTRIES_MAX)
        return fail_past_limit(limit);
    uint64_t room = limit;
    for (const isolet_file *file = files; count; file++, count--) {
        TRY(check_path(file->path));
        if (file->content.size && !file->content.data)
            return fail(ISOLET_E_ARGUMENT, "the content of the file \"%.200s\" is NULL", file->path);
        if (file->content.size > size_min(room, FS_FILE_MAX))
            return fail_past_limit(limit);
        room -= file->content.size;
    }
    return ISOLET_OK;
}

/* Makes the folders on the way. It follows no link, so an earlier turn cannot send a file elsewhere. */
static enum guest_error make_place(struct fs *fs, isolet_bytes path, int64_t now, struct fs_place *place)
{
    *place = (struct fs_place){.file = NODE_FILE(&fs->workspace)};
    while (path.size) {
        isolet_bytes name = path_take_name(&path);
        if (name_is_dots(name))
            continue;
        if (!file_exists(place->file))
            CHECK(fs_create(fs, place, FS_FOLDER, LITERAL(""), now));
        if (fs_type(fs, place->file) != FS_FOLDER)
            return GUEST_ENOTDIR;
        if (fs->has_mounts)
            CHECK(mirror_look(fs, place->file.node, name));
        *place =
            (struct fs_place){.folder = place->file, .file = fs_child(fs, place->file, name), .name = name};
    }
    return GUEST_OK;
}

static enum guest_error put_file(struct fs *fs, const isolet_file *file, int64_t now)
{
    struct fs_place place;
    CHECK(make_place(fs, bytes_from(file->path), now, &place));
    if (file_exists(place.file))
        CHECK(fs_unlink(fs, &place, now));
    place.file = FIXED_FILE(FS_NONE);
    if (file->content.size > fs_room(fs))
        return GUEST_ENOSPC;
    CHECK(fs_create(fs, &place, FS_REGULAR, LITERAL(""), now));
    size_t written = 0;
    CHECK(fs_write(fs, place.file, 0, file->content, now, &written));
    return written == file->content.size ? GUEST_OK : GUEST_ENOMEM;
}

static enum guest_error put_folder(struct fs *fs, const char *path, int64_t now)
{
    struct fs_place place;
    CHECK(make_place(fs, bytes_from(path), now, &place));
    if (!file_exists(place.file))
        return fs_create(fs, &place, FS_FOLDER, LITERAL(""), now);
    return fs_type(fs, place.file) == FS_FOLDER ? GUEST_OK : GUEST_ENOTDIR;
}

static isolet_status explain_input(enum guest_error error, const char *path, uint64_t limit)
{
    switch (error) {
    case GUEST_OK:
        return ISOLET_OK;
    case GUEST_ENOSPC:
        return fail_past_limit(limit);
    case GUEST_EISDIR:
        return fail(ISOLET_E_ARGUMENT, "the file path \"%.200s\" is already a folder", path);
    case GUEST_ENOTDIR:
        return fail(ISOLET_E_ARGUMENT,
                    "the file path \"%.200s\" leads through something that is not a folder", path);
    case GUEST_EROFS:
        return fail(ISOLET_E_ARGUMENT, "the file path \"%.200s\" is in a read-only mount", path);
    case GUEST_ENOMEM:
        return fail_nomem();
    default:
        return fail(ISOLET_E_ARGUMENT, "the file path \"%.200s\" is in a mount that cannot be read", path);
    }
}

/* Finds or makes a folder on the way to a mount. Its name may come from a forged journal. */
static isolet_status enter_folder(struct fs *fs, struct node **folder, isolet_bytes name, const char *mount,
                                  int64_t now)
{
    if (node_is_mount(*folder))
        return fail(ISOLET_E_ARGUMENT, "the mount \"%.200s\" is inside one of an earlier turn", mount);
    if (*folder != &fs->outside)
        (*folder)->mount = MOUNT_ABOVE;
    const struct fs_entry *entry = folder_find(*folder, name);
    bool hides_image = *folder == &fs->outside && !entry && !bytes_equal(name, LITERAL("mnt")) &&
                       file_exists(fs_child(fs, FIXED_FILE(FS_ROOT), name));
    if (hides_image || (entry && (entry->type != FS_FOLDER || entry->node->is_mirrored)))
        return fail(ISOLET_E_ARGUMENT,
                    "the mount \"%.200s\" would hide \"%.*s\", which the program has already", mount,
                    (int)name.size, name.data);
    struct node *node = entry ? entry->node : node_new(fs, FS_FOLDER, fs->next_number);
    if (!node)
        return fail_nomem();
    enum guest_error error = entry ? GUEST_OK : tree_link(fs, *folder, name, node);
    *folder = node;
    if (!entry) {
        node->times = (struct fs_times){(uint64_t)now, (uint64_t)now, (uint64_t)now};
        fs_release(fs, NODE_FILE(node));
    }
    return explain_input(error, mount, fs->limit);
}

static isolet_status put_mount(struct fs *fs, const char *name, bool is_read_only, int64_t now)
{
    struct node *folder = *name == '/' ? &fs->outside : &fs->workspace;
    isolet_bytes rest = bytes_from(name);
    path_skip_slashes(&rest);
    while (rest.size) {
        isolet_bytes part = path_take_name(&rest);
        if (folder == &fs->outside && bytes_equal(part, LITERAL("tmp")))
            folder = &fs->tmp;
        else
            TRY(enter_folder(fs, &folder, part, name, now));
    }
    if (folder == &fs->outside)
        return fail(ISOLET_E_ARGUMENT, "the root cannot be a mount");
    folder->mount = is_read_only ? MOUNT_READ_ONLY : MOUNT_WRITABLE;
    return ISOLET_OK;
}

isolet_status fs_mount(struct fs *fs, isolet_bytes declared, isolet_bytes receipts, int64_t now)
{
    tree_forget_changes(fs);
    for (struct reader reader = {declared, false}; reader.rest.size;) {
        const char *name = reader_string(&reader);
        bool is_read_only = reader_number(&reader);
        if (reader.failed)
            return fail(ISOLET_E_SAVED, "the list of mounts is cut short");
        fs->has_mounts = true;
        TRY(put_mount(fs, name, is_read_only, now));
    }
    struct reader reader = {receipts, false};
    for (struct change receipt; change_read(&reader, &receipt);)
        if (mirror_settle(fs, &receipt) == GUEST_ENOMEM)
            return fail_nomem();
    return ISOLET_OK;
}

isolet_status fs_begin_turn(struct fs *fs, uint64_t limit, const isolet_file *files, size_t count,
                            int64_t now)
{
    TRY(fs_check_inputs(files, count, limit));
    fs->limit = limit;
    fs->was_full = false;
    fs->epoch++;
    if (fs->workspace.times.changed == 0)
        fs->workspace.times = fs->tmp.times = (struct fs_times){(uint64_t)now, (uint64_t)now, (uint64_t)now};
    for (size_t i = 0; i < count; i++)
        TRY(explain_input(put_file(fs, &files[i], now), files[i].path, limit));
    tree_forget_changes(fs);
    spare_blocks_free(&fs->spare);
    return ISOLET_OK;
}

isolet_status fs_make_input_folder(struct fs *fs, const char *path)
{
    TRY(check_path(path));
    return explain_input(put_folder(fs, path, (int64_t)fs->workspace.times.changed), path, fs->limit);
}

isolet_status fs_delete_input(struct fs *fs, const char *path, int64_t now)
{
    struct fs_place place;
    TRY(check_path(path));
    TRY(explain_input(make_place(fs, bytes_from(path), now, &place), path, fs->limit));
    if (!file_exists(place.file) || fs_type(fs, place.file) != FS_REGULAR)
        return fail(ISOLET_E_ARGUMENT, "the session has no file \"%.200s\"", path);
    return explain_input(fs_unlink(fs, &place, now), path, fs->limit);
}

/* ---- What the turn changed ---- */

/* The bytes that a change takes besides its path and content. */
enum { CHANGE_NUMBERS_MAX = 48 };

/* An entry is listed at most three times: as removed, as added and as written. */
enum { PATHS_BYTES_MAX = 3 * FS_ENTRIES_MAX * (FS_PATH_MAX + sizeof "/tmp/") };

struct paths {
    struct buffer text; /* each is followed by a NUL */
    size_t count;
};

static void add_path(struct paths *paths, const struct fs_entry *entry, bool at_start)
{
    paths->count += tree_put_path(entry->folder, entry_name(entry), at_start, &paths->text);
}

/* Adds the paths of the files that these entries name. A folder that moved took its files along, so those are
 * added too, but for the ones that the turn made, which are on the `added` list themselves. */
static void add_entries(struct paths *paths, const struct entry_list *list, bool at_start)
{
    for (const struct fs_entry *entry = LIST_FIRST(list); entry; entry = LIST_NEXT(entry, next_change)) {
        if (entry->type == FS_REGULAR)
            add_path(paths, entry, at_start);
        if (entry->type != FS_FOLDER)
            continue;
        const struct node *top = entry->node;
        for (const struct fs_entry *below = folder_next(top, 0); below;
             below = tree_next(top, below, !below->is_added))
            if (below->type == FS_REGULAR && !below->is_added && !below->node->is_mirrored)
                add_path(paths, below, at_start);
    }
}

static void add_written(struct paths *paths, const struct fs *fs)
{
    for (const struct node *node = LIST_FIRST(&fs->written); node; node = LIST_NEXT(node, next_written))
        for (const struct fs_entry *entry = LIST_FIRST(&node->names); entry;
             entry = LIST_NEXT(entry, next_name))
            if (entry->type == FS_REGULAR && !entry->is_added)
                add_path(paths, entry, false);
}

/* Leaves out the host's own files. */
static const struct node *find_regular(const struct fs *fs, const char *path, bool *is_below_mount)
{
    const struct node *node = tree_find(fs, path, is_below_mount);
    return node && node->type == FS_REGULAR && !node->is_mirrored ? node : NULL;
}

/* Appends a field. The room for it reads as zeros. */
static void put_content(const struct content *content, struct buffer *out)
{
    buffer_put_number(out, content->size);
    char *room = buffer_extend(out, content->size);
    for (uint64_t index = 0; room && index * CONTENT_BLOCK < content->size; index++) {
        isolet_bytes block = content_block(content, index);
        memcpy(room + index * CONTENT_BLOCK, block.data, block.size);
    }
}

typedef void change_writer(const struct fs *fs, const char *path, struct buffer *out);

static void put_for_result(const struct fs *fs, const char *path, struct buffer *out)
{
    const struct node *node = find_regular(fs, path, &(bool){false});
    buffer_put_string(out, path);
    buffer_put_number(out, node != NULL);
    if (node)
        put_content(&node->content, out);
}

static void put_for_host(const struct fs *fs, const char *path, struct buffer *out)
{
    bool is_below_mount = false;
    const struct node *node = find_regular(fs, path, &is_below_mount);
    const struct claim *claim = claim_find(fs, path);
    if (!is_below_mount || (!node && claim && claim->type != FS_REGULAR))
        return;
    change_put_head(&(struct change){.path = path,
                                     .kind = node ? CHANGE_WRITE : CHANGE_DELETE,
                                     .stamp = claim ? claim->stamp : STAMP_ABSENT,
                                     .sum = node ? content_checksum(&node->content) : 0,
                                     .mode = node ? node->mode : 0},
                    out);
    put_content(node ? &node->content : &(struct content){0}, out);
}

/* With all of the room taken at once, a file is copied once, and its holes are never written. */
static void reserve_changes(const struct fs *fs, const char *const *paths, size_t count, struct buffer *out)
{
    size_t size = 0, stored = 0;
    for (size_t i = 0; i < count; i++) {
        const struct node *node = find_regular(fs, paths[i], &(bool){false});
        for (uint32_t index = 0; node && index < node->content.slots; index++)
            stored += content_block(&node->content, index).size;
        size += strlen(paths[i]) + CHANGE_NUMBERS_MAX + (node ? node->content.size : 0);
    }
    buffer_reserve_zeros(out, size);
    if (stored > size / 2)
        os_expect_to_fill(out->data, size + 1);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static isolet_status put_changes(const struct fs *fs, const struct paths *paths, change_writer *put,
                                 struct buffer *out)
{
    if (paths->count == 0 && !paths->text.status)
        return ISOLET_OK;
    TRY(buffer_check(&paths->text, "the list of changed paths"));
    const char **sorted = (const char **)malloc(paths->count * sizeof *sorted);
    if (!sorted)
        return fail_nomem();
    const char *text = paths->text.data;
    for (size_t i = 0; i < paths->count; i++, text += strlen(text) + 1)
        sorted[i] = text;
    qsort((void *)sorted, paths->count, sizeof *sorted, compare_paths);
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (count == 0 || strcmp(sorted[i], sorted[count - 1]) != 0)
            sorted[count++] = sorted[i];
    reserve_changes(fs, sorted, count, out);
    for (size_t i = 0; i < count; i++)
        put(fs, sorted[i], out);
    free((void *)sorted);
    return buffer_check(out, "the list of files");
}

static void add_turns_changes(struct paths *paths, const struct fs *fs)
{
    add_entries(paths, &fs->removed, true);
    add_entries(paths, &fs->added, false);
    add_written(paths, fs);
}

isolet_status fs_changes(const struct fs *fs, struct buffer *out)
{
    struct paths paths = {BUFFER(PATHS_BYTES_MAX), 0};
    add_turns_changes(&paths, fs);
    isolet_status status = put_changes(fs, &paths, put_for_result, out);
    buffer_clear(&paths.text);
    return status;
}

static void add_all_changes(struct paths *paths, const struct fs *fs)
{
    for (uint32_t i = 0; i < fs->nodes.count; i++) {
        const struct node *node = fs->nodes.items[i];
        for (const struct fs_entry *entry = LIST_FIRST(&node->names); entry;
             entry = LIST_NEXT(entry, next_name))
            if (node->type == FS_REGULAR && !node->is_mirrored)
                add_path(paths, entry, false);
    }
    for (uint32_t i = 0; i < fs->claims.count; i++, paths->count++) {
        const struct claim *claim = fs->claims.items[i];
        buffer_put(&paths->text, claim->path, strlen(claim->path) + 1);
    }
}

/* From the last path to the first, so that each folder comes after those in it. */
static void put_removed_folders(const struct fs *fs, struct buffer *out)
{
    for (uint32_t i = fs->claims.count; i--;) {
        const struct claim *claim = fs->claims.items[i];
        const struct node *node = tree_find(fs, claim->path, &(bool){false});
        if (claim->type != FS_FOLDER || (node && node->type == FS_FOLDER))
            continue;
        change_put_head(&(struct change){.path = claim->path, .kind = CHANGE_REMOVE_FOLDER}, out);
        buffer_put_field(out, LITERAL(""));
    }
}

isolet_status fs_mount_changes(const struct fs *fs, bool of_all_turns, struct buffer *out)
{
    struct paths paths = {BUFFER(PATHS_BYTES_MAX), 0};
    if (!fs->has_mounts)
        return ISOLET_OK;
    (of_all_turns ? add_all_changes : add_turns_changes)(&paths, fs);
    isolet_status status = put_changes(fs, &paths, put_for_host, out);
    buffer_clear(&paths.text);
    put_removed_folders(fs, out);
    return status ?: buffer_check(out, "the list of changes");
}

/* ---- What is there now ---- */

void fs_list_files(const struct fs *fs, struct buffer *out)
{
    const struct node *top = &fs->workspace;
    struct paths paths = {BUFFER(PATHS_BYTES_MAX), 0};
    buffer_put_bytes(out, LITERAL("{"));
    for (const struct fs_entry *entry = folder_next(top, 0); entry; entry = tree_next(top, entry, true)) {
        if (entry->type != FS_REGULAR || entry->node->is_mirrored)
            continue;
        buffer_put(out, ",", paths.count > 0);
        buffer_truncate(&paths.text, 0);
        add_path(&paths, entry, false);
        out->status = out->status ?: paths.text.status;
        json_quote(out, (isolet_bytes){paths.text.data, paths.text.size - (paths.text.size > 0)});
        buffer_printf(out, ":%" PRIu64, entry->node->content.size);
    }
    buffer_put_bytes(out, LITERAL("}"));
    buffer_clear(&paths.text);
}

bool fs_read_file(const struct fs *fs, const char *path, struct buffer *out)
{
    const struct node *node = find_regular(fs, path_in_workspace(path), &(bool){false});
    char *room = node ? buffer_extend(out, node->content.size) : NULL;
    if (room)
        content_read(&node->content, 0, room, node->content.size);
    return node != NULL;
}
