/* What a guest's file system asks about a mounted folder, and what the host answers. Both are bytes, so that
 * the journal can hold them. Saved state does, so their shapes must never change.
 *
 * A path here is as in a result: relative to /workspace, or else absolute. */
#pragma once

#include "base/base.h"

/* A question is its kind, a path as a string, and two numbers that only ASK_READ uses. An answer is a
 * `guest_error` as a number, and for GUEST_OK what follows here. */
enum question_kind {
    ASK_LOOK, /* a `struct host_file`, number by number, and a link's target as a field */
    ASK_LIST, /* for each entry, in the order of name_compare: its `fs_type`, and its name as a field */
    ASK_READ, /* of the file with this identity, the block of this number: its bytes */
};

enum { HOST_BLOCK = 64 << 10 };

/* A stamp changes whenever its file does. No file has these two. */
enum { STAMP_ABSENT, STAMP_FOLDER };

struct host_file {
    uint64_t type, mode, size, modified;
    uint64_t identity; /* changes only when another file takes its place; 0 for a folder */
    uint64_t stamp;
};

static inline void host_file_put(const struct host_file *file, struct buffer *out)
{
    const uint64_t numbers[] = {file->type,     file->mode,     file->size,
                                file->modified, file->identity, file->stamp};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_put_number(out, numbers[i]);
}

static inline void host_file_read(struct reader *reader, struct host_file *file)
{
    uint64_t *numbers[] = {&file->type,     &file->mode,     &file->size,
                           &file->modified, &file->identity, &file->stamp};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = reader_number(reader);
}

/* ---- Changes that are to be applied, and receipts for those that were ---- */

enum change_kind { CHANGE_DELETE, CHANGE_REMOVE_FOLDER, CHANGE_WRITE };

struct change {
    const char *path;
    uint64_t kind;
    uint64_t stamp; /* of the host's file: as the program knew it, or in a receipt as the change left it */
    uint64_t sum;   /* content_checksum; 0 for no file */
    uint64_t mode;  /* that the file had on the host under another name; or 0 */
    isolet_bytes content; /* empty in a receipt */
};

/* The content is the caller's to append, as a field. */
static inline void change_put_head(const struct change *change, struct buffer *out)
{
    buffer_put_string(out, change->path);
    const uint64_t numbers[] = {change->kind, change->stamp, change->sum, change->mode};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_put_number(out, numbers[i]);
}

/* False at the end, or if the reader has failed. */
static inline bool change_read(struct reader *reader, struct change *change)
{
    if (reader->rest.size == 0)
        return false;
    change->path = reader_string(reader);
    uint64_t *numbers[] = {&change->kind, &change->stamp, &change->sum, &change->mode};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = reader_number(reader);
    change->content = reader_field(reader);
    return !reader->failed;
}
