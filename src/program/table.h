/* The files of an isolated run: a flat table in order of insertion, in which folders are only implied. */
#ifndef ISOLET_PROGRAM_TABLE_H
#define ISOLET_PROGRAM_TABLE_H

#include "base/buffer.h"

#include <sys/queue.h>

struct table_file {
    isolet_bytes path;  /* normalised; one from the input may hold lone surrogates */
    isolet_bytes shown; /* the same, as UTF-8 */
    isolet_bytes content;
    int64_t time;
    TAILQ_ENTRY(table_file) link;
};

/* It must not move. */
struct table {
    TAILQ_HEAD(, table_file) in_order;
    void *by_path;
    uint64_t content_bytes, path_bytes;
    int64_t time;
};

enum { TABLE_CONTENT_MAX = 128 << 20, TABLE_PATHS_MAX = 64 << 20 };

enum table_status { TABLE_OK, TABLE_CONTENT_FULL, TABLE_PATHS_FULL, TABLE_NOMEM };

void table_init(struct table *table);
void table_clear(struct table *table);

/* Replaces the contents of `out` with the normal form of `path`. The functions below take only that. */
void table_normalise(isolet_bytes path, struct buffer *out);

/* Whether a file at this path is part of the run's result. */
bool table_is_returned(isolet_bytes path);

/* Takes the memory of `content`, which is left empty, unless it fails. */
enum table_status table_write(struct table *table, isolet_bytes path, struct buffer *content);
void table_delete(struct table *table, isolet_bytes path);

const struct table_file *table_find(const struct table *table, isolet_bytes path);
bool table_has_folder(const struct table *table, isolet_bytes path);

/* Appends an isolet_bytes for each distinct name directly below `path`, lent until the table changes. */
void table_list(const struct table *table, isolet_bytes path, struct buffer *names);

#endif
