/* A container is often given a share of CPU time and not a set of cores, so affinity alone counts too many.
 * The file `cgroup` names the process's group in each hierarchy, and `mountinfo` says which folder shows it.
 */
#include "os/cores.h"

#include <isolet.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum version { V1, V2, VERSIONS };

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The file's word at `index`, as a number. 0 for a missing file, and for "max". */
static long long read_number(const char *folder, const char *name, int index)
{
    char text[64];
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char *word = fgets(text, sizeof text, file);
    (void)fclose(file);
    for (; word && index; index--)
        strsep(&word, " ");
    return word ? strtoll(word, NULL, 10) : 0;
}

static size_t quota_of(const char *folder, enum version version)
{
    long long time = read_number(folder, version == V2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (time <= 0)
        return SIZE_MAX;
    long long period =
        version == V2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return period > 0 ? (size_t)((time - 1) / period + 1) : SIZE_MAX;
}

/* A mount at `point` shows only the groups from `root` down. */
static size_t quota_in_mount(const char *point, const char *root, const char *group, enum version version)
{
    char folder[PATH_MAX];
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(group, root, hidden) != 0 || (group[hidden] && group[hidden] != '/') ||
        strstr(group + hidden, "/..") ||
        snprintf(folder, sizeof folder, "%s%s/", point, group + hidden) >= PATH_MAX)
        return SIZE_MAX;
    size_t cores = SIZE_MAX;
    for (char *slash = NULL; (slash = strrchr(folder + strlen(point), '/'));) {
        *slash = '\0';
        cores = least(cores, quota_of(folder, version));
    }
    return cores;
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

/* Each line is NUMBER:CONTROLLERS:GROUP, and that of version 2 has no controllers. */
static void read_groups(FILE *file, char *groups[VERSIONS])
{
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        enum version version = *controllers ? V1 : V2;
        if (!groups[version] && (version == V2 || lists_cpu(controllers)))
            groups[version] = strndup(rest, strcspn(rest, "\n"));
    }
    free(line);
}

/* The kernel writes a space or a backslash in a path as a backslash and three octal digits. */
static char *unescape(char *path)
{
    char *out = path;
    for (const char *in = path; *in; out++) {
        bool is_escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = (char)(is_escape ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        in += is_escape ? 4 : 1;
    }
    *out = '\0';
    return path;
}

/* A line is "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". */
static size_t quota_in_line(char *line, char *const groups[VERSIONS])
{
    char *tail = strstr(line, " - cgroup");
    if (!tail)
        return SIZE_MAX;
    enum version version = tail[strlen(" - cgroup")] == '2' ? V2 : V1;
    tail[strcspn(tail, "\n")] = '\0';
    if (!groups[version] || (version == V1 && !lists_cpu(strrchr(tail, ' ') + 1)))
        return SIZE_MAX;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *point = strsep(&line, " ");
    return point ? quota_in_mount(unescape(point), unescape(root), groups[version], version) : SIZE_MAX;
}

size_t cores_by_quota(const char *process)
{
    char *groups[VERSIONS] = {0};
    FILE *file = open_in(process, "cgroup");
    if (!file)
        return SIZE_MAX;
    read_groups(file, groups);
    (void)fclose(file);
    size_t cores = SIZE_MAX;
    char *line = NULL;
    file = open_in(process, "mountinfo");
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;)
        cores = least(cores, quota_in_line(line, groups));
    if (file)
        (void)fclose(file);
    free(line);
    free(groups[V1]);
    free(groups[V2]);
    return cores;
}

size_t cores_usable(void)
{
    cpu_set_t
        allowed[8]; /* the kernel refuses a set that is too small for the machine, and has 8,192 at most */
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return 1;
    return least((size_t)CPU_COUNT_S(sizeof allowed, allowed), cores_by_quota("/proc/self"));
}
