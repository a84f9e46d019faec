/* The library's own files: images, native code and helper programs. */
#pragma once

#include "base/base.h"

#include <limits.h>

/* The path of `name` in the installation's folder of images and helpers, whether or not it exists. */
isolet_status home_path(const char *name, char path[PATH_MAX]);

/* The path of `name` in the user's cache folder, which is made if need be.
 * False unless the folder is this user's and nobody else can write to it. */
bool home_cache_path(const char *name, char path[PATH_MAX]);

/* A large file that is mapped rather than read, and ends in a checksum of itself. */
struct sealed {
    int descriptor;
    isolet_bytes bytes; /* without the seal; NULL when not open */
    uint64_t checksum;
};

/* Fails with ISOLET_E_IMAGE, calling the file `what`. */
isolet_status sealed_open(struct sealed *sealed, const char *path, const char *what);
void sealed_close(struct sealed *sealed);

/* Replaces the file by rename, since an edit in place would show through every mapping of it. */
isolet_status sealed_write(const char *path, isolet_bytes bytes);
