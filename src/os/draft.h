/* Replacing a file in one step, for the library and the `isolet` program, which each link a copy.
 * The new content goes into a draft, a hidden file in the same folder, which is then renamed. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct draft {
    int folder; /* borrowed */
    int fd;     /* for the caller to write to */
    char name[32];
};

/* Sets errno on failure. After success, call draft_finish. */
bool draft_open(struct draft *draft, int folder, mode_t mode);

/* If the draft `is_whole`, puts it in the place of `name`. Whatever was there, a link too, is replaced and
 * never written to. Otherwise, or if that fails, removes the draft and returns false with the failure's
 * errno.
 */
bool draft_finish(struct draft *draft, const char *name, bool is_whole);

/* A new path in the folder of `path`, for a file that its maker opens at once and soon removes. A sweep takes
 * such a file once it is a minute old and nobody has it open. Sets errno on failure. */
bool draft_path_beside(const char *path, char out[PATH_MAX]);

/* Removes the drafts that killed processes have left in `folder`. It reads the whole folder. */
void drafts_sweep(int folder);
