/* Keeps one guest's WASI state: opens and closes its descriptors, begins its turns, and saves and loads it.
 * A preopen is a folder that is open from the start, under a name by which the guest's C library finds it. */
#include "wasi/state.h"

#include "base/base.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Descriptors ---- */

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

struct wasi_descriptor *descriptor_open(struct wasi *wasi, uint32_t number, struct file file, uint32_t rights,
                                        uint32_t inheriting)
{
    enum fs_type type = fs_type(&wasi->fs, file);
    fs_hold(file);
    wasi->descriptors[number] =
        (struct wasi_descriptor){.file = file,
                                 .type = type,
                                 .rights = rights & rights_that_apply(file, type),
                                 .inheriting = type == FS_FOLDER ? inheriting & RIGHTS_ALL : 0};
    return &wasi->descriptors[number];
}

void descriptor_close(struct wasi *wasi, struct wasi_descriptor *descriptor)
{
    fs_release(&wasi->fs, descriptor->file);
    *descriptor = (struct wasi_descriptor){0};
}

static void descriptors_init(struct wasi *wasi)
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
static void descriptors_open_standard(struct wasi *wasi)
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

/* To C and Rust, "tmp/x" and "/tmp/x" are one path. So if the caller's files have a folder "tmp" or "dev",
 * the preopen of that name leads there instead, or those files would be out of reach. */
static void redirect_preopens_to_inputs(struct wasi *wasi)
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

static void descriptors_free(struct wasi *wasi)
{
    if (wasi->descriptors != wasi->first_descriptors)
        free(wasi->descriptors);
}

static enum guest_error grow_descriptors(struct wasi *wasi, uint64_t number)
{
    if (number >= DESCRIPTORS_MAX)
        return GUEST_EMFILE;
    uint32_t capacity = wasi->capacity;
    if (number < capacity)
        return GUEST_OK;
    while (capacity <= number)
        capacity *= 2;
    struct wasi_descriptor *table = calloc(capacity, sizeof *table);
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
    return grow_descriptors(wasi, *number);
}

/* Where POSIX has a number for the fault, programs expect it rather than ENOTCAPABLE. */
static enum guest_error explain_missing(const struct wasi_descriptor *descriptor, uint32_t missing)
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

enum guest_error descriptor_get(struct wasi *wasi, uint32_t number, uint32_t rights,
                                struct wasi_descriptor **out)
{
    if (!is_open(wasi, number))
        return GUEST_EBADF;
    *out = &wasi->descriptors[number];
    if (rights && file_is_mirrored((*out)->file))
        CHECK(fs_refresh(&wasi->fs, (*out)->file));
    uint32_t held = (*out)->rights | ((*out)->rights & RIGHT_SEEK ? RIGHT_TELL : 0);
    return rights & ~held ? explain_missing(*out, rights & ~held) : GUEST_OK;
}

/* ---- The whole state ---- */

static struct wasi *new_empty(const struct wasi_setup *setup)
{
    struct wasi *wasi = calloc(1, sizeof *wasi);
    if (!wasi)
        return NULL;
    wasi->setup = *setup;
    fs_init(&wasi->fs, setup->archive, setup->bare);
    wasi->fs.host = setup->mounts;
    descriptors_init(wasi);
    return wasi;
}

isolet_status wasi_new(const struct wasi_setup *setup, struct wasi **out)
{
    *out = new_empty(setup);
    if (!*out)
        return fail_nomem();
    descriptors_open_standard(*out);
    return ISOLET_OK;
}

void wasi_free(struct wasi *wasi)
{
    if (!wasi)
        return;
    descriptors_free(wasi);
    fs_free(&wasi->fs);
    buffer_clear(&wasi->own_input);
    free(wasi);
}

isolet_status wasi_check_files(const isolet_file *files, size_t count, uint64_t limit)
{
    return fs_check_inputs(files, count, limit);
}

isolet_status wasi_mount(struct wasi *wasi, isolet_bytes declared, isolet_bytes receipts, int64_t now)
{
    return declared.size || receipts.size ? fs_mount(&wasi->fs, declared, receipts, now) : ISOLET_OK;
}

void wasi_doubt_mounts(struct wasi *wasi)
{
    wasi->fs.epoch++;
}

isolet_status wasi_set_input(struct wasi *wasi, isolet_bytes input)
{
    buffer_clear(&wasi->own_input);
    if (input.size)
        wasi->own_input = buffer_copy(input);
    wasi->setup.input = buffer_bytes(&wasi->own_input);
    wasi->input_offset = 0;
    return buffer_check(&wasi->own_input, "stdin");
}

isolet_status wasi_begin_turn(struct wasi *wasi, uint64_t limit, const isolet_file *files, size_t count,
                              int64_t now)
{
    TRY(fs_begin_turn(&wasi->fs, limit, files, count, now));
    if (count)
        redirect_preopens_to_inputs(wasi);
    return ISOLET_OK;
}

isolet_status wasi_make_folder(struct wasi *wasi, const char *path)
{
    return fs_make_input_folder(&wasi->fs, path);
}

isolet_status wasi_delete_file(struct wasi *wasi, const char *path, int64_t now)
{
    return fs_delete_input(&wasi->fs, path, now);
}

isolet_status wasi_changes(const struct wasi *wasi, struct buffer *out)
{
    return fs_changes(&wasi->fs, out);
}

isolet_status wasi_mount_changes(const struct wasi *wasi, bool of_all_turns, struct buffer *out)
{
    return fs_mount_changes(&wasi->fs, of_all_turns, out);
}

void wasi_list_files(const struct wasi *wasi, struct buffer *out)
{
    fs_list_files(&wasi->fs, out);
}

bool wasi_read_file(const struct wasi *wasi, const char *path, struct buffer *out)
{
    return fs_read_file(&wasi->fs, path, out);
}

bool wasi_is_starved(const struct wasi *wasi)
{
    return wasi->fs.is_starved;
}

void wasi_set_limit(struct wasi *wasi, uint64_t limit)
{
    wasi->fs.limit = limit;
}

bool wasi_was_full(const struct wasi *wasi)
{
    return wasi->fs.was_full;
}

/* ---- Saved state ---- */

void wasi_summarize(const struct wasi *wasi, struct buffer *out)
{
    fs_summarize(&wasi->fs, out);
}

static void descriptors_save(const struct wasi *wasi, struct buffer *out)
{
    for (uint32_t number = 0; number < wasi->capacity; number++) {
        if (!is_open(wasi, number))
            continue;
        const struct wasi_descriptor *descriptor = &wasi->descriptors[number];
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
    CHECK(grow_descriptors(wasi, number));
    struct file file = fs_load_file(&wasi->fs, reader);
    uint32_t rights = (uint32_t)reader_number(reader);
    uint32_t inheriting = (uint32_t)reader_number(reader);
    uint64_t offset = reader_number(reader);
    uint64_t flags = reader_number(reader);
    uint64_t preopen = reader_number(reader);
    if (is_open(wasi, (uint32_t)number) || !file_exists(file) || fs_type(&wasi->fs, file) == FS_SYMLINK ||
        offset > INT64_MAX || flags > FDFLAGS_ALL || preopen >= PREOPEN_COUNT)
        return GUEST_EINVAL;
    struct wasi_descriptor *descriptor = descriptor_open(wasi, (uint32_t)number, file, rights, inheriting);
    descriptor->offset = offset;
    descriptor->flags = (uint16_t)flags;
    descriptor->preopen = (uint8_t)preopen;
    return GUEST_OK;
}

static enum guest_error descriptors_load(struct wasi *wasi, struct reader *reader)
{
    for (uint64_t next = reader_number(reader); next; next = reader_number(reader))
        CHECK(load_descriptor(wasi, reader, next - 1));
    return GUEST_OK;
}

uint64_t wasi_size(const struct wasi *wasi)
{
    return fs_saved_size(&wasi->fs);
}

void wasi_save(const struct wasi *wasi, struct buffer *out)
{
    fs_save(&wasi->fs, out);
    descriptors_save(wasi, out);
    buffer_put_number(out, wasi->input_offset);
    fs_save_mounts(&wasi->fs, out);
}

static enum guest_error load_state(struct wasi *wasi, isolet_bytes saved, uint64_t limit)
{
    struct reader reader = {saved, false};
    CHECK(fs_load(&wasi->fs, &reader, limit));
    CHECK(descriptors_load(wasi, &reader));
    fs_end_load(&wasi->fs);
    wasi->input_offset = size_min(reader_number(&reader), wasi->setup.input.size);
    CHECK(fs_load_mounts(&wasi->fs, &reader));
    return reader.failed || (wasi->fs.has_mounts && !wasi->fs.host.ask) ? GUEST_EINVAL : GUEST_OK;
}

isolet_status wasi_load(const struct wasi_setup *setup, isolet_bytes saved, uint64_t limit, struct wasi **out)
{
    struct wasi *wasi = new_empty(setup);
    enum guest_error error = wasi ? load_state(wasi, saved, limit) : GUEST_ENOMEM;
    if (error == GUEST_OK) {
        *out = wasi;
        return ISOLET_OK;
    }
    wasi_free(wasi);
    if (error == GUEST_ENOMEM)
        return fail_nomem();
    if (error == GUEST_ENOSPC)
        return fail(ISOLET_E_SAVED, "the saved files are past the \"files\" limit of %" PRIu64 " bytes",
                    limit);
    return fail(ISOLET_E_SAVED, "the saved files are damaged");
}
