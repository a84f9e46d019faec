/* WASI preview 1 over an in-memory file system. No call reaches the host's files, and what a guest sees
 * (inode numbers, descriptor numbers, the order of a listing) depends only on its own calls and on
 * `wasi_host` and `mounts`. */
#pragma once

#include "engine/isolate.h"
#include "fs/fs.h"

enum wasi_clock {
    WASI_CLOCK_REAL,
    WASI_CLOCK_MONOTONIC,
    WASI_CLOCK_CPU,
    WASI_CLOCK_FILES, /* real time for a file's stamps, which may be a little stale */
};

/* The world outside the file system. Each is called from a host function. */
struct wasi_host {
    void (*write)(struct isolate *isolate, isolet_stream stream, isolet_bytes bytes);
    int64_t (*clock)(struct isolate *isolate, enum wasi_clock clock);
    void (*random)(struct isolate *isolate, void *out, size_t size);
    /* Calls isolate_block, and arranges for isolate_wake(isolate, 0) once the monotonic clock reaches
     * `until`. */
    void (*sleep)(struct isolate *isolate, int64_t until);
    /* proc_exit; the isolate is aborted afterwards. */
    void (*exit)(struct isolate *isolate, uint32_t code);
};

/* Everything here is borrowed for the life of the `wasi`. */
struct wasi_setup {
    const struct wasi_host *host;
    /* The tree at "/", beside /dev and the writable /workspace and /tmp. With it, descriptor 3 is "/" and the
     * only preopen. Without it, relative paths lead to /workspace. */
    const struct archive *archive;
    bool bare; /* instead, the workspace is "/" and the only preopen, and nothing else exists */
    /* Refuses an absolute path, and a link to one, as WASI specifies. Python is spared that: its programs
     * expect such links to work as on any Unix. */
    bool relative_only;
    isolet_bytes args, env; /* strings, each followed by a NUL */
    isolet_bytes input;     /* stdin */
    struct fs_host mounts;  /* needed only with wasi_mount */
};

/* Its functions use `isolate->wasi`. */
extern const struct import_module wasi_imports;

/* Every fresh run pays for these two and wasi_begin_turn, so they do next to nothing until a file is used. */
isolet_status wasi_new(const struct wasi_setup *setup, struct wasi **out);
void wasi_free(struct wasi *wasi);

/* Refuses a path that is empty, absolute, too long, not UTF-8 or has a ".." part (ISOLET_E_ARGUMENT), and
 * files that are past `limit` on their own (ISOLET_E_LIMIT). */
isolet_status wasi_check_files(const isolet_file *files, size_t count, uint64_t limit);

/* Before wasi_begin_turn: adds the mounts that `declared` lists, and takes note of what has been applied. */
isolet_status wasi_mount(struct wasi *wasi, isolet_bytes declared, isolet_bytes receipts, int64_t now);

/* The host may have changed what is mounted. */
void wasi_doubt_mounts(struct wasi *wasi);

/* Takes a copy of `input` for stdin, in place of the one before. */
isolet_status wasi_set_input(struct wasi *wasi, isolet_bytes input);

/* Sets the limit on bytes of files, writes `files` below /workspace with their folders and the stamp `now`,
 * and forgets earlier changes. It checks the files again, and may fail half-way. */
isolet_status wasi_begin_turn(struct wasi *wasi, uint64_t limit, const isolet_file *files, size_t count,
                              int64_t now);

/* Makes a folder below /workspace, and those above it, unless it exists. Call it after wasi_begin_turn. */
isolet_status wasi_make_folder(struct wasi *wasi, const char *path);

/* Likewise, deletes a regular file there. It may fail half-way. */
isolet_status wasi_delete_file(struct wasi *wasi, const char *path, int64_t now);

/* Fills the empty `out` with each regular file below /workspace or a mount that was made or changed since
 * wasi_begin_turn, and each one that was there then and is gone, in order of relative path: the path as a
 * string, then the number 1 and the content as a field, or the number 0. Its cost follows the changes. The
 * contents are within the limit, since a file counts once for each of its links, and no path is longer than
 * 4,095 bytes. */
isolet_status wasi_changes(const struct wasi *wasi, struct buffer *out);

/* Fills the empty `out` with a `struct change` for each of those that is below a mount, or for all that any
 * turn has changed there, and for each folder that has been removed. */
isolet_status wasi_mount_changes(const struct wasi *wasi, bool of_all_turns, struct buffer *out);

/* Appends a JSON object with the relative path and the size of each regular file below /workspace. */
void wasi_list_files(const struct wasi *wasi, struct buffer *out);

/* Appends the content of one of those, if it is there. It follows no link. */
bool wasi_read_file(const struct wasi *wasi, const char *path, struct buffer *out);

/* Whether a call has failed for want of the host's memory. A replay would then go another way. */
bool wasi_is_starved(const struct wasi *wasi);

/* Changes the limit in the middle of a turn. */
void wasi_set_limit(struct wasi *wasi, uint64_t limit);

/* Whether the limit has refused something in this turn. */
bool wasi_was_full(const struct wasi *wasi);

/* As fs_summarize. */
void wasi_summarize(const struct wasi *wasi, struct buffer *out);

/* About how many bytes wasi_save would append; takes constant time. */
uint64_t wasi_size(const struct wasi *wasi);

/* Appends the files and the descriptor table, between turns. */
void wasi_save(const struct wasi *wasi, struct buffer *out);

/* The inverse of wasi_save, for bytes that may be forged: ISOLET_E_SAVED if they are wrong or past `limit`.
 */
isolet_status wasi_load(const struct wasi_setup *setup, isolet_bytes saved, uint64_t limit,
                        struct wasi **out);
