/* The library's own files: finds their folders, and reads and writes them. A sealed file ends in a seal, with
 * its size and checksum, so that a damaged one is refused before any of it is used. */
#include "os/home.h"

#include "os/draft.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Where they are ---- */

static bool join_path(char path[PATH_MAX], const char *folder, const char *name)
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
        if (join_path(home, folder, places[i]) && stat(home, &status) == 0 && S_ISDIR(status.st_mode))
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
    return join_path(path, home, name) ? ISOLET_OK
                                       : fail(ISOLET_E_ARGUMENT, "the path of '%s' is too long", name);
}

static bool cache_root(char root[PATH_MAX])
{
    const char *chosen = secure_getenv("ISOLET_CACHE");
    if (chosen && *chosen)
        return join_path(root, chosen, ".");
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    if (caches && *caches)
        return join_path(root, caches, "isolet");
    const char *user = secure_getenv("HOME");
    return user && *user && join_path(root, user, ".cache/isolet");
}

bool home_cache_path(const char *name, char path[PATH_MAX])
{
    char root[PATH_MAX];
    char folder[PATH_MAX];
    struct stat status;
    if (!cache_root(root) || !join_path(folder, root, "runtime/"))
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

/* ---- Sealed files ---- */

#define MAGIC "isolet sealed 1"

struct seal {
    char magic[sizeof MAGIC];
    uint64_t size, checksum;
};

/* Reading a whole image takes longer than starting a process and running a program. So a file that passed
 * leaves a receipt, a symbolic link in the user's cache, which any write to the file makes stale. */
static bool is_intact(const struct sealed *sealed, const char *path, const struct stat *status)
{
    char name[32];
    char receipt[PATH_MAX];
    char expected[96];
    char found[sizeof expected] = "";
    (void)snprintf(name, sizeof name, "%016" PRIx64 ".checked", checksum_of(bytes_from(path), 0));
    (void)snprintf(expected, sizeof expected, "%jx-%jx.%lx-%" PRIx64, (uintmax_t)status->st_ino,
                   (uintmax_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec, sealed->checksum);
    bool cached = home_cache_path(name, receipt);
    if (cached && readlink(receipt, found, sizeof found - 1) > 0 && strcmp(found, expected) == 0)
        return true;
    if (checksum_of(sealed->bytes, 0) != sealed->checksum)
        return false;
    /* File times are coarse: a write just after this one could leave the same time. */
    if (cached && time_read(CLOCK_REALTIME) / SECOND > status->st_ctim.tv_sec + 1) {
        unlink(receipt);
        (void)!symlink(expected, receipt);
    }
    return true;
}

static isolet_status map_sealed(struct sealed *sealed, const char *path, const char *what)
{
    struct stat status;
    struct seal seal;
    if (fstat(sealed->descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size <= (off_t)sizeof seal ||
        pread(sealed->descriptor, &seal, sizeof seal, status.st_size - (off_t)sizeof seal) != sizeof seal ||
        memcmp(seal.magic, MAGIC, sizeof MAGIC) != 0 || seal.size != status.st_size - sizeof seal)
        return fail(ISOLET_E_IMAGE, "%s %s is damaged: it is cut short, or is another kind of file", what,
                    path);
    void *bytes = mmap(NULL, seal.size, PROT_READ, MAP_PRIVATE, sealed->descriptor, 0);
    if (bytes == MAP_FAILED)
        return fail(ISOLET_E_NOMEM, "cannot map %s %s: %m", what, path);
    sealed->bytes = (isolet_bytes){bytes, seal.size};
    sealed->checksum = seal.checksum;
    if (is_intact(sealed, path, &status))
        return ISOLET_OK;
    munmap(bytes, seal.size);
    return fail(ISOLET_E_IMAGE, "%s %s is damaged: its checksum is wrong", what, path);
}

isolet_status sealed_open(struct sealed *sealed, const char *path, const char *what)
{
    *sealed = (struct sealed){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (sealed->descriptor < 0)
        return fail(ISOLET_E_IMAGE, "cannot open %s %s: %m", what, path);
    isolet_status status = map_sealed(sealed, path, what);
    if (status != ISOLET_OK) {
        close(sealed->descriptor);
        *sealed = (struct sealed){0};
    }
    return status;
}

void sealed_close(struct sealed *sealed)
{
    if (!sealed->bytes.data)
        return;
    munmap((void *)sealed->bytes.data, sealed->bytes.size);
    close(sealed->descriptor);
    *sealed = (struct sealed){0};
}

static bool write_whole(int descriptor, isolet_bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t wrote = write(descriptor, bytes.data + done, bytes.size - done);
        if (wrote < 0 && errno != EINTR)
            return false;
        done += wrote < 0 ? 0 : (size_t)wrote;
    }
    return true;
}

static bool write_in_folder(int folder, const char *name, isolet_bytes bytes)
{
    struct draft draft;
    struct seal seal = {MAGIC, bytes.size, checksum_of(bytes, 0)};
    drafts_sweep(folder);
    if (!draft_open(&draft, folder, 0600))
        return false;
    bool is_whole = fchmod(draft.fd, 0644) == 0 && write_whole(draft.fd, bytes) &&
                    write_whole(draft.fd, (isolet_bytes){(const char *)&seal, sizeof seal});
    return draft_finish(&draft, name, is_whole);
}

isolet_status sealed_write(const char *path, isolet_bytes bytes)
{
    char folder_path[PATH_MAX];
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (snprintf(folder_path, sizeof folder_path, "%.*s.", (int)(name - path), path) >= PATH_MAX)
        return fail(ISOLET_E_ARGUMENT, "the path %s is too long", path);
    int folder = open(folder_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    isolet_status status = folder >= 0 && write_in_folder(folder, name, bytes)
                               ? ISOLET_OK
                               : fail(ISOLET_E_SYSTEM, "cannot write %s: %m", path);
    if (folder >= 0)
        close(folder);
    return status;
}
