/* How many cores the process can really use. */
#ifndef ISOLET_OS_CORES_H
#define ISOLET_OS_CORES_H

#include <stddef.h>

/* See isolet_cores. */
size_t cores_usable(void);

/* The least CPU quota of the process's cgroups and their ancestors, in cores, rounded up; SIZE_MAX for none.
 * `process` is the folder with the files `cgroup` and `mountinfo`, which is /proc/self outside tests. */
size_t cores_by_quota(const char *process);

#endif
