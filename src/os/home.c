#include "os/home.h"

#include "base/buffer.h"
#include "base/error.h"
#include "os/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool join(char path[PATH_MAX], const char *folder, const char *name)
{
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static void find_home(char home[PATH_MAX])
{
    /* Beside the shared library; beside a statically linked program; and where the helpers themselves are. */
    static const char *const places[] = {"isolet", "../lib/isolet", "../isolet"};
    char folder[PATH_MAX];
    struct stat status;
    bool known = os_own_folder(folder);
    for (size_t i = 0; known && i < COUNT_OF(places); i++)
        if (join(home, folder, places[i]) && stat(home, &status) == 0 && S_ISDIR(status.st_mode))
            return;
    (void)snprintf(home, PATH_MAX, "%s", ISOLET_INSTALLED_HOME);
}

isolet_status home_path(const char *name, char path[PATH_MAX])
{
    char found[PATH_MAX];
    const char *home = secure_getenv("ISOLET_HOME");
    if (!home || !*home) {
        find_home(found);
        home = found;
    }
    return join(path, home, name) ? ISOLET_OK : fail(ISOLET_E_ARGUMENT, "the path of '%s' is too long", name);
}

static bool cache_root(char root[PATH_MAX])
{
    const char *chosen = secure_getenv("ISOLET_CACHE");
    if (chosen && *chosen)
        return join(root, chosen, ".");
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    if (caches && *caches)
        return join(root, caches, "isolet");
    const char *user = secure_getenv("HOME");
    return user && *user && join(root, user, ".cache/isolet");
}

bool home_cache_path(const char *name, char path[PATH_MAX])
{
    char root[PATH_MAX];
    char folder[PATH_MAX];
    struct stat status;
    if (!cache_root(root) || !join(folder, root, "runtime/"))
        return false;
    if (stat(folder, &status) != 0) {
        for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
            *slash = '\0';
            mkdir(folder, 0700);
            *slash = '/';
        }
    }
    return stat(folder, &status) == 0 && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
           snprintf(path, PATH_MAX, "%s%s", folder, name) < PATH_MAX;
}
