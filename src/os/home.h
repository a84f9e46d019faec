/* Where the library's own files are. */
#ifndef ISOLET_OS_HOME_H
#define ISOLET_OS_HOME_H

#include <isolet.h>
#include <limits.h>

/* The path of `name` in the installation's folder of images and helpers, whether or not it exists. */
isolet_status home_path(const char *name, char path[PATH_MAX]);

/* The path of `name` in the user's cache folder, which is made if need be.
 * False unless the folder is this user's and nobody else can write to it. */
bool home_cache_path(const char *name, char path[PATH_MAX]);

#endif
