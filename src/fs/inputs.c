/* The files that a caller passes to a turn. */
#include "base/error.h"
#include "base/utf8.h"
#include "fs/tree.h"

#include <inttypes.h>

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
static enum guest_error make_place(struct fs *fs, isolet_bytes path, int64_t now, struct place *place)
{
    *place = (struct place){.file = NODE_FILE(&fs->workspace)};
    while (path.size) {
        isolet_bytes name = path_take_name(&path);
        if (name_is_dots(name))
            continue;
        if (!file_exists(place->file))
            CHECK(fs_create(fs, place, FS_FOLDER, LITERAL(""), now));
        if (fs_type(fs, place->file) != FS_FOLDER)
            return GUEST_ENOTDIR;
        *place = (struct place){.folder = place->file, .file = fs_child(fs, place->file, name), .name = name};
    }
    return GUEST_OK;
}

static enum guest_error put_file(struct fs *fs, const isolet_file *file, int64_t now)
{
    struct place place;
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
    struct place place;
    CHECK(make_place(fs, bytes_from(path), now, &place));
    if (!file_exists(place.file))
        return fs_create(fs, &place, FS_FOLDER, LITERAL(""), now);
    return fs_type(fs, place.file) == FS_FOLDER ? GUEST_OK : GUEST_ENOTDIR;
}

static isolet_status explain(enum guest_error error, const char *path, uint64_t limit)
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
    default:
        return fail_nomem();
    }
}

isolet_status fs_begin_turn(struct fs *fs, uint64_t limit, const isolet_file *files, size_t count,
                            int64_t now)
{
    TRY(fs_check_inputs(files, count, limit));
    fs->limit = limit;
    if (fs->workspace.times.changed == 0)
        fs->workspace.times = fs->tmp.times = (struct fs_times){(uint64_t)now, (uint64_t)now, (uint64_t)now};
    for (size_t i = 0; i < count; i++)
        TRY(explain(put_file(fs, &files[i], now), files[i].path, limit));
    tree_forget_changes(fs);
    spare_blocks_free(&fs->spare);
    return ISOLET_OK;
}

isolet_status fs_make_input_folder(struct fs *fs, const char *path)
{
    TRY(check_path(path));
    return explain(put_folder(fs, path, (int64_t)fs->workspace.times.changed), path, fs->limit);
}
