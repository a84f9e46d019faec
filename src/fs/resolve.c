/* From a path to a place. */
#include "fs/tree.h"

enum {
    LINKS_MAX = 40,
    LINK_BYTES_MAX = 4 * FS_PATH_MAX, /* forty of the longest targets would take too long for one call */
};

/* A stack of what is left of the path and of each link's target. None of them is empty. */
struct walk {
    struct file root;
    isolet_bytes pending[LINKS_MAX + 1];
    size_t depth, links, link_bytes;
};

static void push_path(struct walk *walk, isolet_bytes path, struct file *folder)
{
    if (*path.data == '/')
        *folder = walk->root;
    path_skip_slashes(&path);
    walk->pending[walk->depth++] = path.size ? path : LITERAL(".");
}

static void take_name(struct walk *walk, struct place *place)
{
    isolet_bytes *rest = &walk->pending[walk->depth - 1];
    place->name = path_take_name(rest);
    if (rest->size == 0 && --walk->depth == 0 && rest->data[-1] == '/')
        place->has_slash = true;
}

static struct file step(struct fs *fs, struct file folder, isolet_bytes name)
{
    if (!name_is_dots(name))
        return fs_child(fs, folder, name);
    return name.size == 1 ? folder : fs_parent(fs, folder);
}

static enum guest_error follow_link(struct walk *walk, struct place *place)
{
    isolet_bytes target = content_block(&place->file.node->content, 0);
    walk->link_bytes += target.size;
    if (++walk->links > LINKS_MAX || walk->link_bytes > LINK_BYTES_MAX)
        return GUEST_ELOOP;
    push_path(walk, target, &place->folder);
    return GUEST_OK;
}

enum guest_error fs_resolve(struct fs *fs, struct file folder, isolet_bytes path, enum fs_follow follow,
                            struct place *out)
{
    if (path.size > FS_PATH_MAX)
        return GUEST_ENAMETOOLONG;
    if (path.size == 0)
        return GUEST_ENOENT;
    if (memchr(path.data, '\0', path.size))
        return GUEST_EINVAL;
    struct walk walk = {.root = fs->root};
    *out = (struct place){.folder = folder};
    push_path(&walk, path, &out->folder);
    for (;;) {
        take_name(&walk, out);
        if (out->name.size > FS_NAME_MAX)
            return GUEST_ENAMETOOLONG;
        out->file = step(fs, out->folder, out->name);
        bool follows =
            walk.depth || (follow & (out->has_slash ? FS_FOLLOW_IF_SLASH : FS_FOLLOW_UNLESS_SLASH));
        if (follows && out->file.node && out->file.node->type == FS_SYMLINK) {
            CHECK(follow_link(&walk, out));
            continue;
        }
        if (walk.depth == 0)
            return GUEST_OK;
        if (!file_exists(out->file))
            return GUEST_ENOENT;
        if (fs_type(fs, out->file) != FS_FOLDER)
            return GUEST_ENOTDIR;
        out->folder = out->file;
    }
}

enum guest_error fs_check_exists(const struct fs *fs, const struct place *place)
{
    if (!file_exists(place->file))
        return GUEST_ENOENT;
    return place->has_slash && fs_type(fs, place->file) != FS_FOLDER ? GUEST_ENOTDIR : GUEST_OK;
}
