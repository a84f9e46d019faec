/* An archive is a header, a record for each entry, then names and contents. Numbers are little-endian, and
 * offsets count from the header. */
#ifndef ISOLET_FS_ARCHIVE_FORMAT_H
#define ISOLET_FS_ARCHIVE_FORMAT_H

#include "fs/archive.h"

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

uint32_t archive_count(const struct archive *archive);

#endif
