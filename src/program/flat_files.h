/* The files of an isolated run. The interface has no folders, only a list of paths in order of insertion; a
 * folder exists while some path leads through it. This is not the file system of src/fs, which a WASI
 * command sees. */
#pragma once

#include "base/base.h"

#include <sys/queue.h>

struct flat_file {
    isolet_bytes path;  /* normalised; one from the input may hold lone surrogates */
    isolet_bytes shown; /* the same, as UTF-8, with a NUL after it */
    isolet_bytes content;
    int64_t time;
    TAILQ_ENTRY(flat_file) link;
};

/* It must not move. */
struct flat_files {
    TAILQ_HEAD(, flat_file) in_order;
    void *by_path;
    uint64_t content_bytes, path_bytes;
    int64_t time;
};

enum { FLAT_CONTENT_MAX = 128 << 20, FLAT_PATHS_MAX = 64 << 20 };

enum flat_status { FLAT_OK, FLAT_CONTENT_FULL, FLAT_PATHS_FULL, FLAT_NOMEM };

void flat_init(struct flat_files *files);
void flat_clear(struct flat_files *files);

/* Replaces the contents of `out` with the normal form of `path`. The functions below take only that. */
void flat_normalise(isolet_bytes path, struct buffer *out);

/* Whether a file at this path is part of the run's result. */
bool flat_is_returned(isolet_bytes path);

/* Takes the memory of `content`, which is left empty, unless it fails. */
enum flat_status flat_write(struct flat_files *files, isolet_bytes path, struct buffer *content);
void flat_delete(struct flat_files *files, isolet_bytes path);

struct flat_file *flat_find(const struct flat_files *files, isolet_bytes path);
bool flat_has_folder(const struct flat_files *files, isolet_bytes path);

/* Appends an isolet_bytes for each distinct name directly below `path`, lent until the files change. */
void flat_list(const struct flat_files *files, isolet_bytes path, struct buffer *names);
