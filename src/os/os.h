/* What the library needs of the operating system beyond POSIX. linux.c provides it, or else posix.c.
 */
#pragma once

#include "os/lacking.h"
#include "os/pages.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Memory ---- */

/* Of the kernel. Every range below starts and ends at a multiple of it, which 64 KiB always is. */
size_t os_page_size(void);

/* Address space that takes no memory, and cannot be used until mprotect allows it. Its pages are small.
 * Free it with munmap. NULL on failure, with errno set. */
uint8_t *os_reserve(size_t size);

/* A part of a file, and where it is to be in some reserved space. */
struct os_view {
    size_t start, size;
    int descriptor;
    off_t offset;
};

/* Puts a private, writable copy of it there. Sets errno if it fails. */
bool os_map_file(uint8_t *base, const struct os_view *view);

/* Gives writable pages back to the kernel. They then read as zeros. */
bool os_discard_pages(uint8_t *start, size_t size);

/* The same for a range of a space that has this view in it, whose pages then read as the file does. */
bool os_discard_around_file(uint8_t *base, const struct os_view *view, size_t start, size_t size);

/* A file in memory whose size nobody can change. It holds zeros, or else `content`, which nobody can change
 * either. -1 on failure, with errno set. */
int os_memory_file(size_t size, const void *content);

/* A path that opens what this process has open as `descriptor`. */
void os_descriptor_path(int descriptor, char path[PATH_MAX]);

/* ---- The scan for written pages ---- */

/* Opens what the functions below need, for a process that will not be able to later. */
void os_scan_prepare(void);

/* `zero` says that the pages are the kernel's shared page of zeros. Returns false to stop. */
typedef bool (*os_scan_visit)(void *context, size_t offset, size_t size, bool zero);

/* Visits, in order, each range of pages that are in memory or swapped out and are not a file's own.
 * False if the visitor stopped or the kernel refused: then the ranges seen are not all of them. */
bool os_scan_written(const uint8_t *base, size_t size, os_scan_visit visit, void *context);

/* Whether the scan exists here, and reports a page that was written. */
bool os_scan_works(void);

/* Whether the kernel refused this process's latest scan. That can begin at any time, as after setuid().
 * os_scan_try scans one page, to bring the answer up to date. */
bool os_scan_was_refused(void);
void os_scan_try(void);

/* From now on, reading a page of this view of a file brings in no neighbours, which every scan would have to
 * look at. It changes only the speed of a scan. False if the kernel refuses. */
bool os_stop_reading_around(const uint8_t *base, size_t size);

/* ---- Threads, signals and processes ---- */

/* A latch is a flag that any thread or signal handler can raise, and that a thread can sleep on. The sleep
 * ends when the latch is raised, `timeout` nanoseconds have passed, or a signal was handled. */
void os_latch_raise(atomic_uint *latch);
void os_latch_sleep(atomic_uint *latch, int64_t timeout);

/* Likewise between processes that share `word`. There is no sleep unless it holds `expected`. */
void os_shared_wake(atomic_uint *word);
void os_shared_sleep(atomic_uint *word, unsigned expected, int64_t timeout);

/* Whether guests can run in worker processes here. */
bool os_has_workers(void);

/* Has the kernel kill this process when the other end of the pipe `lifeline` is closed, and before any other
 * when memory runs out. False if that end is closed already. */
bool os_serve_host(int lifeline);

/* Whether a signal came from kill() or raise(), and not from a fault. */
bool os_signal_was_sent(const siginfo_t *info);
/* Whether a thread of this process sent it to this thread, as raise() does. */
bool os_signal_was_raised(const siginfo_t *info);

/* Makes posix_spawn close every descriptor from `first` up. False if there is no memory. */
bool os_spawn_close_from(posix_spawn_file_actions_t *actions, int first);

/* Fills `out` with bytes that are fit for keys. Sets errno if it fails. */
bool os_random(void *out, size_t size);

/* The folder of the shared library, or of the program that this code is linked into. */
bool os_own_folder(char folder[PATH_MAX]);

/* ---- Cores ---- */

/* The core that this thread is on, until it is moved. */
int os_current_core(void);

/* How many cores the process can really use; see isolet_cores. */
size_t os_cores(void);
