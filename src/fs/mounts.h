/* The host's side of mounts: the folders that were granted, and all that is read from or written to them. */
#pragma once

#include "fs/question.h"

#include <stdatomic.h>
#include <sys/stat.h>

struct mount {
    char *name; /* as a question's path; empty for /workspace itself */
    char *path; /* with no link in it */
    bool is_read_only;
};

struct isolet_mounts {
    atomic_size_t references;
    struct buffer declared; /* what a turn is told: each name as a string, and whether it is read-only */
    size_t count;
    struct mount items[];
};

isolet_status mounts_new(const isolet_mount *list, size_t count, isolet_mounts **out);

/* Both accept NULL. */
isolet_mounts *mounts_retain(isolet_mounts *mounts);
void mounts_release(isolet_mounts *mounts);

/* Appends the answer to a question. With NULL for `mounts`, everything is refused. */
void mounts_answer(const isolet_mounts *mounts, isolet_bytes question, struct buffer *answer);

/* As isolet_mounts_apply. `receipts` are those of the session, to which this adds; or NULL. */
isolet_status mounts_apply(const isolet_mounts *mounts, isolet_bytes changes, bool force,
                           struct buffer *receipts);

/* ---- For apply.c ---- */

/* The mount that holds `path`, and the rest of that below it; or NULL. */
const struct mount *mounts_find(const isolet_mounts *mounts, const char *path, const char **below);

/* Opens the folder that holds `below`, and lends the name in it. Returns -1 with errno set on failure. */
int mount_open_parent(const struct mount *mount, const char *below, bool makes_folders, const char **name);

/* Opens a regular file for reading, or returns -1 with errno set. */
int mount_open_file(int folder, const char *name, struct stat *status);

uint64_t mount_stamp(const struct stat *status);

/* Returns once any further change to the file would change its stamp. False if that took no waiting. */
bool mount_await_stamp(const struct stat *status);
