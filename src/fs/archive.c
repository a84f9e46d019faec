/* Reads and writes archives. An archive is a header, a record for each entry, then the names and then the
 * contents. Numbers are little-endian, and offsets count from the header. */
#include "fs/archive.h"

#include "fs/name.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define ARCHIVE_MAGIC UINT32_C(0x31534649) /* "IFS1" */

struct archive_header {
    uint32_t magic, count;
};

struct archive_record {
    uint32_t name;
    uint16_t name_size, is_folder;
    uint32_t parent;
    uint32_t start, size; /* a file's bytes, or a folder's children */
};

/* ---- Reading ---- */

static struct archive_header header_of(isolet_bytes bytes)
{
    struct archive_header header = {0};
    if (bytes.size >= sizeof header)
        memcpy(&header, bytes.data, sizeof header);
    return header;
}

uint32_t archive_count(const struct archive *archive)
{
    return header_of(archive->bytes).count;
}

isolet_status archive_open(struct archive *archive, isolet_bytes bytes)
{
    struct archive_header header = header_of(bytes);
    struct archive opened = {bytes};
    struct archive_entry root;
    if (header.magic != ARCHIVE_MAGIC || bytes.size > UINT32_MAX ||
        header.count > (bytes.size - sizeof header) / sizeof(struct archive_record) ||
        !archive_entry(&opened, 0, &root) || !root.is_folder)
        return fail(ISOLET_E_IMAGE, "the image's archive of files is damaged");
    *archive = opened;
    return ISOLET_OK;
}

static bool take_range(const struct archive *archive, uint64_t start, uint64_t size, isolet_bytes *out)
{
    if (start + size > archive->bytes.size)
        return false;
    *out = (isolet_bytes){archive->bytes.data + start, size};
    return true;
}

static bool read_record(const struct archive *archive, uint32_t index, struct archive_record *record,
                        isolet_bytes *name)
{
    if (index >= archive_count(archive))
        return false;
    memcpy(record, archive->bytes.data + sizeof(struct archive_header) + index * sizeof *record,
           sizeof *record);
    return take_range(archive, record->name, record->name_size, name);
}

bool archive_entry(const struct archive *archive, uint32_t index, struct archive_entry *out)
{
    struct archive_record record;
    *out = (struct archive_entry){.content = LITERAL("")};
    if (!read_record(archive, index, &record, &out->name))
        return false;
    if (index ? record.parent >= index || !name_is_valid(out->name) : record.parent != 0)
        return false;
    out->parent = record.parent;
    out->is_folder = record.is_folder;
    if (!record.is_folder)
        return take_range(archive, record.start, record.size, &out->content);
    if (record.size &&
        (record.start <= index || (uint64_t)record.start + record.size > archive_count(archive)))
        return false;
    out->first_child = record.start;
    out->child_count = record.size;
    return true;
}

uint32_t archive_find(const struct archive *archive, uint32_t folder, isolet_bytes name)
{
    struct archive_entry entry;
    if (!archive_entry(archive, folder, &entry))
        return 0;
    for (uint32_t low = entry.first_child, high = low + entry.child_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        struct archive_record record;
        isolet_bytes found;
        if (!read_record(archive, middle, &record, &found))
            return 0;
        int order = name_compare(name, found);
        if (order == 0)
            return archive_entry(archive, middle, &entry) ? middle : 0;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return 0;
}

/* ---- Writing ---- */

/* The writer lists the paths of every source as items, sorts them into the archive's order, and keeps the
 * latest item of each path. */
struct item {
    char *path;           /* as the guest sees it; "" for the root */
    char *source;         /* the host's path, or NULL */
    isolet_bytes content; /* without a source */
    size_t depth, order;
    bool is_folder;
};

static size_t count_items(const struct buffer *items)
{
    return items->size / sizeof(struct item);
}

static struct item *item_at(const struct buffer *items, size_t index)
{
    return (struct item *)items->data + index;
}

static void item_free(struct item *item)
{
    free(item->path);
    free(item->source);
}

static char *join_path(const char *folder, isolet_bytes name)
{
    size_t size = strlen(folder) + name.size + 2;
    char *path = malloc(size);
    if (path)
        (void)snprintf(path, size, "%s/%.*s", folder, (int)name.size, name.data);
    return path;
}

static isolet_status fail_to_read(const char *path)
{
    return fail(ISOLET_E_SYSTEM, "cannot read %s: %s", path, strerror(errno));
}

/* Takes the item's strings, also on failure. */
static isolet_status append_item(struct buffer *items, struct item item)
{
    item.order = count_items(items);
    if (item.path)
        buffer_put(items, &item, sizeof item);
    if (!item.path || items->status) {
        item_free(&item);
        return fail_nomem();
    }
    if (strlen(item.path) > FS_PATH_MAX)
        return fail(ISOLET_E_ARGUMENT, "the path %.100s... is longer than %d bytes", item.path, FS_PATH_MAX);
    return ISOLET_OK;
}

static struct item child_of(const struct item *parent, isolet_bytes name, bool is_folder)
{
    return (struct item){
        .path = join_path(parent->path, name), .depth = parent->depth + 1, .is_folder = is_folder};
}

static isolet_status add_base(struct buffer *items, const struct archive *base)
{
    for (uint32_t index = 1; index < archive_count(base); index++) {
        struct archive_entry entry;
        if (!archive_entry(base, index, &entry) || !item_at(items, entry.parent)->is_folder)
            return fail(ISOLET_E_IMAGE, "the base image's archive of files is damaged");
        struct item item = child_of(item_at(items, entry.parent), entry.name, entry.is_folder);
        item.content = entry.content;
        TRY(append_item(items, item));
    }
    return ISOLET_OK;
}

static isolet_status add_host_entry(struct buffer *items, size_t parent, const char *name)
{
    struct item item = child_of(item_at(items, parent), bytes_from(name), false);
    item.source = join_path(item_at(items, parent)->source, bytes_from(name));
    TRY(append_item(items, item));
    if (!item.source)
        return fail_nomem();
    struct stat status;
    if (stat(item.source, &status) != 0)
        return fail_to_read(item.source);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail(ISOLET_E_ARGUMENT, "%s is neither a file nor a folder", item.source);
    item_at(items, count_items(items) - 1)->is_folder = S_ISDIR(status.st_mode);
    return ISOLET_OK;
}

static isolet_status add_host_folder(struct buffer *items, size_t index)
{
    const char *source = item_at(items, index)->source;
    DIR *folder = opendir(source);
    if (!folder)
        return fail_to_read(source);
    isolet_status status = ISOLET_OK;
    while (status == ISOLET_OK) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            status = errno ? fail_to_read(source) : ISOLET_OK;
            break;
        }
        if (!name_is_dots(bytes_from(entry->d_name)))
            status = add_host_entry(items, index, entry->d_name);
    }
    closedir(folder);
    return status;
}

static isolet_status add_root(struct buffer *items)
{
    return append_item(items, (struct item){.path = strdup(""), .is_folder = true});
}

/* Adds each folder on the way to `path`, and `path` itself, below the item `parent`. */
static isolet_status add_path_items(struct buffer *items, size_t parent, const char *what, const char *path)
{
    isolet_bytes rest = bytes_from(path);
    for (path_skip_slashes(&rest); rest.size; parent = count_items(items) - 1) {
        isolet_bytes name = path_take_name(&rest);
        if (!name_is_valid(name))
            return fail(ISOLET_E_ARGUMENT, "the %s \"%s\" has a part that is not a name", what, path);
        TRY(append_item(items, child_of(item_at(items, parent), name, true)));
    }
    return ISOLET_OK;
}

static isolet_status add_files(struct buffer *items, size_t top, const struct archive_layer *layer)
{
    for (const isolet_file *file = layer->files; file < layer->files + layer->file_count; file++) {
        if (!file->path || !file->path[0] || file->path[0] == '/')
            return fail(ISOLET_E_ARGUMENT, "a file for %s needs a relative path", layer->mount);
        TRY(add_path_items(items, top, "path", file->path));
        item_at(items, count_items(items) - 1)->is_folder = false;
        item_at(items, count_items(items) - 1)->content = file->content;
    }
    return ISOLET_OK;
}

static isolet_status add_layer(struct buffer *items, const struct archive_layer *layer)
{
    if (*layer->mount != '/')
        return fail(ISOLET_E_ARGUMENT, "the mount point \"%s\" is not an absolute path", layer->mount);
    TRY(add_root(items));
    TRY(add_path_items(items, count_items(items) - 1, "mount point", layer->mount));
    size_t top = count_items(items) - 1;
    if (!layer->folder)
        return add_files(items, top, layer);
    item_at(items, top)->source = strdup(layer->folder);
    if (!item_at(items, top)->source)
        return fail_nomem();
    for (size_t index = top; index < count_items(items); index++)
        if (item_at(items, index)->is_folder)
            TRY(add_host_folder(items, index));
    return ISOLET_OK;
}

/* By depth and then name by name, which leaves each folder's children together. */
static int compare_items(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    for (isolet_bytes x = bytes_from(a->path), y = bytes_from(b->path); x.size;) {
        int order = name_compare(path_take_name(&x), path_take_name(&y));
        if (order)
            return order;
    }
    return (a->order > b->order) - (a->order < b->order);
}

static isolet_status keep_latest(struct buffer *items)
{
    struct item *all = item_at(items, 0);
    size_t count = count_items(items), kept = 0;
    qsort(all, count, sizeof *all, compare_items);
    for (size_t i = 1; i < count; i++)
        if (all[i].is_folder != all[i - 1].is_folder && strcmp(all[i].path, all[i - 1].path) == 0)
            return fail(ISOLET_E_ARGUMENT, "%s would be both a file and a folder in the image", all[i].path);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && strcmp(all[i].path, all[i + 1].path) == 0)
            item_free(&all[i]);
        else
            all[kept++] = all[i];
    }
    buffer_truncate(items, kept * sizeof *all);
    return ISOLET_OK;
}

static isolet_status put_host_file(struct buffer *out, const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail_to_read(path);
    char chunk[16384];
    while (!out->status && !feof(file) && !ferror(file))
        buffer_put(out, chunk, fread(chunk, 1, sizeof chunk, file));
    isolet_status status = ferror(file) ? fail_to_read(path) : ISOLET_OK;
    (void)fclose(file);
    return status;
}

static bool is_parent(const struct item *folder, const struct item *item)
{
    size_t size = strlen(folder->path);
    return folder->depth + 1 == item->depth && strncmp(folder->path, item->path, size) == 0 &&
           item->path[size] == '/';
}

/* Names come before all contents, so that a look-up touches few pages. */
static void put_names(struct buffer *out, size_t origin, const struct buffer *items,
                      struct archive_record *records)
{
    records[0].is_folder = true;
    for (uint32_t index = 1, parent = 0; index < count_items(items); index++) {
        const struct item *item = item_at(items, index);
        while (!is_parent(item_at(items, parent), item))
            parent++;
        if (records[parent].size++ == 0)
            records[parent].start = index;
        isolet_bytes name = bytes_from(strrchr(item->path, '/') + 1);
        records[index] = (struct archive_record){.name = (uint32_t)(out->size - origin),
                                                 .name_size = (uint16_t)name.size,
                                                 .is_folder = item->is_folder,
                                                 .parent = parent};
        buffer_put_bytes(out, name);
    }
}

static isolet_status put_item_contents(struct buffer *out, size_t origin, const struct buffer *items,
                                       struct archive_record *records)
{
    for (size_t index = 0; index < count_items(items); index++) {
        const struct item *item = item_at(items, index);
        if (item->is_folder)
            continue;
        size_t start = out->size;
        if (item->source)
            TRY(put_host_file(out, item->source));
        else
            buffer_put_bytes(out, item->content);
        records[index].start = (uint32_t)(start - origin);
        records[index].size = (uint32_t)(out->size - start);
        if (out->size - origin > UINT32_MAX)
            return fail(ISOLET_E_LIMIT, "the image's files are larger than their limit of 4 GiB");
    }
    return buffer_check(out, "the image's archive of files");
}

static isolet_status put_archive(struct buffer *out, const struct buffer *items)
{
    struct archive_header header = {ARCHIVE_MAGIC, (uint32_t)count_items(items)};
    struct archive_record *records = calloc(header.count, sizeof *records);
    if (!records)
        return fail_nomem();
    size_t origin = out->size;
    buffer_put(out, &header, sizeof header);
    buffer_extend(out, header.count * sizeof *records);
    put_names(out, origin, items, records);
    isolet_status status = put_item_contents(out, origin, items, records);
    if (status == ISOLET_OK)
        memcpy(out->data + origin + sizeof header, records, header.count * sizeof *records);
    free(records);
    return status;
}

static isolet_status gather_items(struct buffer *items, const struct archive *base,
                                  const struct archive_layer *layers, size_t count)
{
    TRY(add_root(items));
    if (base)
        TRY(add_base(items, base));
    for (size_t i = 0; i < count; i++)
        TRY(add_layer(items, &layers[i]));
    return keep_latest(items);
}

isolet_status archive_write(struct buffer *out, const struct archive *base,
                            const struct archive_layer *layers, size_t count)
{
    struct buffer items = TRUSTED_BUFFER;
    isolet_status status = gather_items(&items, base, layers, count);
    if (status == ISOLET_OK)
        status = put_archive(out, &items);
    for (size_t i = 0; i < count_items(&items); i++)
        item_free(item_at(&items, i));
    buffer_clear(&items);
    return status;
}
