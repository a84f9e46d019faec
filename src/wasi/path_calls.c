/* The calls that take a path. The whole tree is the guest's own, so a path may leave its folder through "..".
 * It may be absolute too, unless the set-up says `relative_only`. */
#include "base/utf8.h"
#include "wasi/calls.h"

/* `text` is two arguments: a pointer and a size. */
static enum guest_error get_path(struct isolate *isolate, const wasmtime_val_raw_t *text, isolet_bytes *out)
{
    out->size = (uint32_t)text[1].i32;
    out->data = isolate_span(isolate, out->size ? (uint32_t)text[0].i32 : 0, out->size);
    if (!out->data)
        return GUEST_EFAULT;
    return isolate->wasi->setup.relative_only && out->size && *out->data == '/' ? GUEST_EPERM : GUEST_OK;
}

static enum guest_error get_place(struct isolate *isolate, uint32_t folder, uint32_t rights,
                                  const wasmtime_val_raw_t *text, enum fs_follow follow, struct place *out)
{
    struct descriptor *descriptor = NULL;
    isolet_bytes path;
    CHECK(descriptor_get(isolate->wasi, folder, rights, &descriptor));
    CHECK(get_path(isolate, text, &path));
    if (path.size <= FS_PATH_MAX && !utf8_is_valid(path))
        return GUEST_EILSEQ;
    return fs_resolve(&isolate->wasi->fs, descriptor->file, path, follow, out);
}

/* For a call on a name. Its arguments are a descriptor and a path. */
static enum guest_error get_name(struct isolate *isolate, const wasmtime_val_raw_t *arguments,
                                 uint32_t rights, struct place *out)
{
    return get_place(isolate, U32(0), rights, arguments + 1, FS_FOLLOW_NEVER, out);
}

static enum fs_follow follow_of(uint32_t lookup)
{
    return lookup & LOOKUP_FOLLOW ? FS_FOLLOW : FS_FOLLOW_IF_SLASH;
}

/* For a call on a file that exists. Its arguments are a descriptor, look-up flags and a path. */
static enum guest_error get_file(struct isolate *isolate, const wasmtime_val_raw_t *arguments,
                                 uint32_t rights, struct file *out)
{
    if (U32(1) > LOOKUP_FOLLOW)
        return GUEST_EINVAL;
    struct place place;
    CHECK(get_place(isolate, U32(0), rights, arguments + 2, follow_of(U32(1)), &place));
    *out = place.file;
    return fs_check_exists(&isolate->wasi->fs, &place);
}

WASI_CALL(path_create_directory)
{
    struct place place;
    CHECK(get_name(isolate, arguments, RIGHT_PATH_CREATE_FOLDER, &place));
    return fs_create(&isolate->wasi->fs, &place, FS_FOLDER, LITERAL(""), stamp_now(isolate));
}

WASI_CALL(path_filestat_get)
{
    struct file file;
    CHECK(get_file(isolate, arguments, RIGHT_PATH_STAT, &file));
    return wasi_put_stat(isolate, file, U32(4));
}

WASI_CALL(path_filestat_set_times)
{
    struct file file;
    CHECK(get_file(isolate, arguments, RIGHT_PATH_SET_TIMES, &file));
    return wasi_set_times(isolate, file, arguments + 4);
}

WASI_CALL(path_link)
{
    struct file file;
    struct place to;
    CHECK(get_file(isolate, arguments, RIGHT_PATH_LINK_SOURCE, &file));
    CHECK(get_name(isolate, arguments + 4, RIGHT_PATH_LINK_TARGET, &to));
    return fs_link(&isolate->wasi->fs, file, &to, stamp_now(isolate));
}

WASI_CALL(path_readlink)
{
    struct fs *fs = &isolate->wasi->fs;
    struct place place;
    CHECK(get_place(isolate, U32(0), RIGHT_PATH_READLINK, arguments + 1, FS_FOLLOW_IF_SLASH, &place));
    CHECK(fs_check_exists(fs, &place));
    if (fs_type(fs, place.file) != FS_SYMLINK)
        return GUEST_EINVAL;
    char *room = isolate_span(isolate, U32(3), U32(4));
    return room ? guest_put_u32(isolate, U32(5), fs_read(fs, place.file, 0, room, U32(4))) : GUEST_EFAULT;
}

WASI_CALL(path_remove_directory)
{
    struct place place;
    CHECK(get_name(isolate, arguments, RIGHT_PATH_REMOVE_FOLDER, &place));
    return fs_remove_folder(&isolate->wasi->fs, &place, stamp_now(isolate));
}

WASI_CALL(path_rename)
{
    struct place from, to;
    CHECK(get_name(isolate, arguments, RIGHT_PATH_RENAME_SOURCE, &from));
    CHECK(get_name(isolate, arguments + 3, RIGHT_PATH_RENAME_TARGET, &to));
    return fs_rename(&isolate->wasi->fs, &from, &to, stamp_now(isolate));
}

WASI_CALL(path_symlink)
{
    isolet_bytes target;
    struct place place;
    CHECK(get_path(isolate, arguments, &target));
    CHECK(get_name(isolate, arguments + 2, RIGHT_PATH_SYMLINK, &place));
    return fs_create(&isolate->wasi->fs, &place, FS_SYMLINK, target, stamp_now(isolate));
}

WASI_CALL(path_unlink_file)
{
    struct place place;
    CHECK(get_name(isolate, arguments, RIGHT_PATH_UNLINK, &place));
    return fs_unlink(&isolate->wasi->fs, &place, stamp_now(isolate));
}

static enum guest_error open_existing(struct isolate *isolate, const struct place *place, uint32_t how,
                                      uint32_t rights)
{
    struct fs *fs = &isolate->wasi->fs;
    CHECK(fs_check_exists(fs, place));
    enum fs_type type = fs_type(fs, place->file);
    bool writes = (rights & RIGHT_WRITE) || (how & OPEN_TRUNCATE);
    if ((how & OPEN_CREATE) && (how & OPEN_EXCLUSIVE))
        return GUEST_EEXIST;
    if (type == FS_FOLDER)
        return writes || (how & OPEN_CREATE) ? GUEST_EISDIR : GUEST_OK;
    if (how & OPEN_FOLDER)
        return GUEST_ENOTDIR;
    if (type == FS_SYMLINK)
        return GUEST_ELOOP;
    if (type == FS_REGULAR && writes && !place->file.node)
        return GUEST_EROFS;
    return type == FS_REGULAR && (how & OPEN_TRUNCATE) ? fs_resize(fs, place->file, 0, stamp_now(isolate))
                                                       : GUEST_OK;
}

static enum guest_error open_or_create(struct isolate *isolate, struct place *place, uint32_t how,
                                       uint32_t rights)
{
    if ((how & OPEN_CREATE) && place->has_slash && !name_is_dots(place->name))
        return GUEST_EISDIR;
    if ((how & OPEN_CREATE) && !file_exists(place->file))
        return fs_create(&isolate->wasi->fs, place, FS_REGULAR, LITERAL(""), stamp_now(isolate));
    return open_existing(isolate, place, how, rights);
}

WASI_CALL(path_open)
{
    struct wasi *wasi = isolate->wasi;
    uint32_t lookup = U32(1), how = U32(4), rights = (uint32_t)U64(5), flags = U32(7), number = 0;
    bool creates = how & OPEN_CREATE;
    if (lookup > LOOKUP_FOLLOW || how > OPEN_ALL || flags > FDFLAGS_ALL || (creates && (how & OPEN_FOLDER)))
        return GUEST_EINVAL;
    uint32_t needed = RIGHT_PATH_OPEN | (creates ? RIGHT_PATH_CREATE_FILE : 0) |
                      (how & OPEN_TRUNCATE ? RIGHT_PATH_SET_SIZE : 0);
    enum fs_follow follow = follow_of(lookup);
    if (creates)
        follow = lookup && !(how & OPEN_EXCLUSIVE) ? FS_FOLLOW_UNLESS_SLASH : FS_FOLLOW_NEVER;
    struct place place;
    CHECK(get_place(isolate, U32(0), needed, arguments + 2, follow, &place));
    uint32_t allowed = wasi->descriptors[U32(0)].inheriting;
    if (rights & ~allowed & (RIGHT_READ | RIGHT_WRITE))
        return GUEST_ENOTCAPABLE;
    CHECK(guest_check(isolate, U32(8), sizeof number));
    CHECK(descriptor_reserve(wasi, &number));
    CHECK(open_or_create(isolate, &place, how, rights));
    /* Go and Zig ask too little for a folder to open files in it, since common engines ignore rights. */
    if (rights & RIGHT_PATH_CREATE_FILE)
        rights |= RIGHT_PATH_SET_SIZE;
    uint32_t inheriting = (uint32_t)U64(6) | RIGHTS_FILE | RIGHT_PATH_SET_SIZE;
    descriptor_open(wasi, number, place.file, rights & allowed, inheriting & allowed)->flags =
        (uint16_t)flags;
    return guest_put_u32(isolate, U32(8), number);
}

static const struct import calls[] = {
    {"path_create_directory", "iii:i", path_create_directory, false},
    {"path_filestat_get", "iiiii:i", path_filestat_get, false},
    {"path_filestat_set_times", "iiiiIIi:i", path_filestat_set_times, false},
    {"path_link", "iiiiiii:i", path_link, false},
    {"path_open", "iiiiiIIii:i", path_open, false},
    {"path_readlink", "iiiiii:i", path_readlink, false},
    {"path_remove_directory", "iii:i", path_remove_directory, false},
    {"path_rename", "iiiiii:i", path_rename, false},
    {"path_symlink", "iiiii:i", path_symlink, false},
    {"path_unlink_file", "iii:i", path_unlink_file, false},
};

const struct call_table wasi_path_calls = {calls, COUNT_OF(calls)};
