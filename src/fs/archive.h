/* A read-only file tree in one block of bytes, which every run of an image shares. */
#pragma once

#include "base/base.h"

/* Borrows its bytes, which may be damaged or hostile. */
struct archive {
    isolet_bytes bytes;
};

/* Takes constant time: entries are checked as they are used. Fails with ISOLET_E_IMAGE. */
isolet_status archive_open(struct archive *archive, isolet_bytes bytes);

uint32_t archive_count(const struct archive *archive);

/* Entries are numbered from the root, 0. A folder's children are consecutive, later than it, and in name
 * order. */
struct archive_entry {
    isolet_bytes name, content;
    uint32_t parent;
    uint32_t first_child, child_count;
    bool is_folder;
};

/* False if there is no such entry, or it is damaged. */
bool archive_entry(const struct archive *archive, uint32_t index, struct archive_entry *out);

/* The index of a folder's child, or 0. */
uint32_t archive_find(const struct archive *archive, uint32_t folder, isolet_bytes name);

/* A host folder, or if that is NULL some files, and the absolute path at which the guest sees them. */
struct archive_layer {
    const char *folder, *mount;
    const isolet_file *files;
    size_t file_count;
};

/* Appends an archive of `base`, unless NULL, overlaid with each layer in turn.
 * The same names and contents always give the same bytes. */
isolet_status archive_write(struct buffer *out, const struct archive *base,
                            const struct archive_layer *layers, size_t count);
