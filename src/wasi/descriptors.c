#include "wasi/calls.h"

#include <stdlib.h>

isolet_bytes preopen_name(enum preopen preopen)
{
    static const char *const names[PREOPEN_COUNT] = {[PREOPEN_ROOT] = "/",
                                                     [PREOPEN_WORKSPACE] = "/workspace",
                                                     [PREOPEN_TMP] = "/tmp",
                                                     [PREOPEN_DEV] = "/dev"};
    return bytes_from(names[preopen]);
}

static uint32_t rights_that_apply(struct file file, enum fs_type type)
{
    if (type == FS_FOLDER)
        return RIGHTS_FOLDER;
    if (type == FS_STREAM)
        return RIGHTS_STREAM & ~(file.fixed == FS_STDIN ? RIGHT_WRITE : RIGHT_READ);
    return RIGHTS_FILE;
}

struct descriptor *descriptor_open(struct wasi *wasi, uint32_t number, struct file file, uint32_t rights,
                                   uint32_t inheriting)
{
    enum fs_type type = fs_type(&wasi->fs, file);
    fs_hold(file);
    wasi->descriptors[number] =
        (struct descriptor){.file = file,
                            .type = type,
                            .rights = rights & rights_that_apply(file, type),
                            .inheriting = type == FS_FOLDER ? inheriting & RIGHTS_ALL : 0};
    return &wasi->descriptors[number];
}

void descriptor_close(struct wasi *wasi, struct descriptor *descriptor)
{
    fs_release(&wasi->fs, descriptor->file);
    *descriptor = (struct descriptor){0};
}

void descriptors_init(struct wasi *wasi)
{
    wasi->descriptors = wasi->first_descriptors;
    wasi->capacity = COUNT_OF(wasi->first_descriptors);
}

static void open_preopen(struct wasi *wasi, uint32_t number, struct file folder, enum preopen preopen)
{
    descriptor_open(wasi, number, folder, RIGHTS_ALL, RIGHTS_ALL)->preopen = preopen;
}

/* A command has no way to be told its working directory. Zig takes descriptor 3 for it, Go the first
 * preopen's name, and C and Rust take "/", so all three lead to /workspace. */
void descriptors_open_standard(struct wasi *wasi)
{
    for (uint32_t number = 0; number < 3; number++)
        descriptor_open(wasi, number, FIXED_FILE(FS_STDIN + number), RIGHTS_ALL, 0);
    if (wasi->setup.archive || wasi->setup.bare) {
        open_preopen(wasi, 3, wasi->fs.root, PREOPEN_ROOT);
        return;
    }
    open_preopen(wasi, 3, NODE_FILE(&wasi->fs.workspace), PREOPEN_WORKSPACE);
    open_preopen(wasi, 4, NODE_FILE(&wasi->fs.workspace), PREOPEN_ROOT);
    open_preopen(wasi, 5, NODE_FILE(&wasi->fs.tmp), PREOPEN_TMP);
    open_preopen(wasi, 6, FIXED_FILE(FS_DEV), PREOPEN_DEV);
}

/* To C and Rust, "tmp/x" and "/tmp/x" are one path. A folder of that name among the inputs must stay in
 * reach. */
void descriptors_yield_to_inputs(struct wasi *wasi)
{
    for (uint32_t number = 0; number < COUNT_OF(wasi->first_descriptors); number++) {
        enum preopen preopen = wasi->descriptors[number].preopen;
        if (preopen != PREOPEN_TMP && preopen != PREOPEN_DEV)
            continue;
        isolet_bytes name = preopen_name(preopen);
        path_skip_slashes(&name);
        struct file input = fs_child(&wasi->fs, NODE_FILE(&wasi->fs.workspace), name);
        if (!input.node || fs_type(&wasi->fs, input) != FS_FOLDER)
            continue;
        descriptor_close(wasi, &wasi->descriptors[number]);
        open_preopen(wasi, number, input, preopen);
    }
}

void descriptors_free(struct wasi *wasi)
{
    if (wasi->descriptors != wasi->first_descriptors)
        free(wasi->descriptors);
}

static enum guest_error make_room(struct wasi *wasi, uint64_t number)
{
    if (number >= DESCRIPTORS_MAX)
        return GUEST_EMFILE;
    uint32_t capacity = wasi->capacity;
    if (number < capacity)
        return GUEST_OK;
    while (capacity <= number)
        capacity *= 2;
    struct descriptor *table = calloc(capacity, sizeof *table);
    if (!table)
        return fs_starved(&wasi->fs);
    memcpy(table, wasi->descriptors, wasi->capacity * sizeof *table);
    descriptors_free(wasi);
    wasi->descriptors = table;
    wasi->capacity = capacity;
    return GUEST_OK;
}

static bool is_open(const struct wasi *wasi, uint32_t number)
{
    return number < wasi->capacity && file_exists(wasi->descriptors[number].file);
}

enum guest_error descriptor_reserve(struct wasi *wasi, uint32_t *number)
{
    for (*number = 0; is_open(wasi, *number);)
        ++*number;
    return make_room(wasi, *number);
}

/* Where POSIX has a number for the fault, programs expect it rather than ENOTCAPABLE. */
static enum guest_error explain_missing(const struct descriptor *descriptor, uint32_t missing)
{
    if (descriptor->type != FS_FOLDER && (missing & ~RIGHTS_FILE))
        return GUEST_ENOTDIR;
    if (descriptor->type == FS_FOLDER && (missing & RIGHT_READ))
        return GUEST_EISDIR;
    if (descriptor->type == FS_STREAM &&
        (missing & (RIGHT_SEEK | RIGHT_TELL | RIGHT_ADVISE | RIGHT_ALLOCATE)))
        return GUEST_ESPIPE;
    if ((missing & (RIGHT_READ | RIGHT_WRITE)) ||
        (missing == RIGHT_ALLOCATE && !(descriptor->rights & RIGHT_WRITE)))
        return GUEST_EBADF;
    return missing == RIGHT_SET_SIZE && !(descriptor->rights & RIGHT_WRITE) ? GUEST_EINVAL
                                                                            : GUEST_ENOTCAPABLE;
}

enum guest_error descriptor_get(struct wasi *wasi, uint32_t number, uint32_t rights, struct descriptor **out)
{
    if (!is_open(wasi, number))
        return GUEST_EBADF;
    *out = &wasi->descriptors[number];
    uint32_t held = (*out)->rights | ((*out)->rights & RIGHT_SEEK ? RIGHT_TELL : 0);
    return rights & ~held ? explain_missing(*out, rights & ~held) : GUEST_OK;
}

void descriptors_save(const struct wasi *wasi, struct buffer *out)
{
    for (uint32_t number = 0; number < wasi->capacity; number++) {
        if (!is_open(wasi, number))
            continue;
        const struct descriptor *descriptor = &wasi->descriptors[number];
        buffer_put_number(out, number + 1);
        fs_save_file(descriptor->file, out);
        buffer_put_number(out, descriptor->rights);
        buffer_put_number(out, descriptor->inheriting);
        buffer_put_number(out, descriptor->offset);
        buffer_put_number(out, descriptor->flags);
        buffer_put_number(out, descriptor->preopen);
    }
    buffer_put_number(out, 0);
}

static enum guest_error load_descriptor(struct wasi *wasi, struct reader *reader, uint64_t number)
{
    CHECK(make_room(wasi, number));
    struct file file = fs_load_file(&wasi->fs, reader);
    uint32_t rights = (uint32_t)reader_number(reader);
    uint32_t inheriting = (uint32_t)reader_number(reader);
    uint64_t offset = reader_number(reader);
    uint64_t flags = reader_number(reader);
    uint64_t preopen = reader_number(reader);
    if (is_open(wasi, (uint32_t)number) || !file_exists(file) || fs_type(&wasi->fs, file) == FS_SYMLINK ||
        offset > INT64_MAX || flags > FDFLAGS_ALL || preopen >= PREOPEN_COUNT)
        return GUEST_EINVAL;
    struct descriptor *descriptor = descriptor_open(wasi, (uint32_t)number, file, rights, inheriting);
    descriptor->offset = offset;
    descriptor->flags = (uint16_t)flags;
    descriptor->preopen = (uint8_t)preopen;
    return GUEST_OK;
}

enum guest_error descriptors_load(struct wasi *wasi, struct reader *reader)
{
    for (uint64_t next = reader_number(reader); next; next = reader_number(reader))
        CHECK(load_descriptor(wasi, reader, next - 1));
    return GUEST_OK;
}
