/* Asks the kernel which pages of a private mapping have been written. */
#ifndef ISOLET_OS_PAGEMAP_H
#define ISOLET_OS_PAGEMAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `zero` says that the pages are the kernel's shared page of zeros. Returns false to stop. */
typedef bool (*pagemap_visit)(void *context, size_t offset, size_t size, bool zero);

/* Visits, in order, each range of pages that are in memory or swapped out and are not a file's own.
 * False if the visitor stopped or the kernel refused: then the ranges seen are not all of them. */
bool pagemap_written(const uint8_t *base, size_t size, pagemap_visit visit, void *context);

/* Whether the kernel refused this process's latest scan. That can begin at any time, as after setuid(). */
bool pagemap_was_refused(void);

/* Scans one page, to bring that up to date. */
void pagemap_try(void);

/* From now on, reading a page of this file mapping brings in no neighbours, which every scan would have to
 * look at. It changes only the speed of a scan. False if the kernel refuses. */
bool pagemap_keep_sparse(const uint8_t *base, size_t size);

/* Whether the scan exists here, and reports a page that was written. */
bool pagemap_works(void);

#endif
