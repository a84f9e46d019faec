#include "os/sealed.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/time.h"
#include "os/home.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

static isolet_status map(struct sealed *sealed, const char *path, const char *what)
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
    isolet_status status = map(sealed, path, what);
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

isolet_status sealed_write(const char *path, isolet_bytes bytes)
{
    char temporary[PATH_MAX];
    if (snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= PATH_MAX)
        return fail(ISOLET_E_ARGUMENT, "the path %s is too long", path);
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0)
        return fail(ISOLET_E_SYSTEM, "cannot write %s: %m", path);
    struct seal seal = {MAGIC, bytes.size, checksum_of(bytes, 0)};
    FILE *file = fdopen(descriptor, "wb");
    bool written = file && fchmod(descriptor, 0644) == 0 &&
                   fwrite(bytes.data, 1, bytes.size, file) == bytes.size &&
                   fwrite(&seal, sizeof seal, 1, file) == 1;
    written = (file ? fclose(file) : close(descriptor)) == 0 && written;
    if (written && rename(temporary, path) == 0)
        return ISOLET_OK;
    error_set("cannot write %s: %m", path);
    unlink(temporary);
    return ISOLET_E_SYSTEM;
}
