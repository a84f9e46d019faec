#include "base/error.h"
#include "fs/archive_format.h"
#include "fs/name.h"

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

static bool slice(const struct archive *archive, uint64_t start, uint64_t size, isolet_bytes *out)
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
    return slice(archive, record->name, record->name_size, name);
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
        return slice(archive, record.start, record.size, &out->content);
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
