/* isolet-mkimage IMAGE GUEST.wasm PYTHON-VERSION [FOLDER MOUNT]...
 * Writes an image, and its native code beside it. Each folder is laid over the ones before it. */
#include "api/images.h"
#include "base/base.h"
#include "fs/archive.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { FIXED_ARGUMENTS = 4, LAYERS_MAX = 16 };

static isolet_status map_file(const char *path, isolet_bytes *out)
{
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    void *bytes = descriptor >= 0 && fstat(descriptor, &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return fail(ISOLET_E_SYSTEM, "cannot read %s: %m", path);
    *out = (isolet_bytes){bytes, (size_t)status.st_size};
    return ISOLET_OK;
}

static isolet_status make(int count, char **arguments, struct buffer *archive)
{
    struct archive_layer layers[LAYERS_MAX];
    size_t layer_count = 0;
    if (count < FIXED_ARGUMENTS || count % 2 || count > FIXED_ARGUMENTS + 2 * LAYERS_MAX)
        return fail(ISOLET_E_ARGUMENT,
                    "usage: isolet-mkimage IMAGE GUEST.wasm PYTHON-VERSION [FOLDER MOUNT]...");
    for (int i = FIXED_ARGUMENTS; i < count; i += 2)
        layers[layer_count++] = (struct archive_layer){.folder = arguments[i], .mount = arguments[i + 1]};
    isolet_bytes wasm;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", arguments[1]);
    TRY(map_file(arguments[2], &wasm));
    TRY(archive_write(archive, NULL, layers, layer_count));
    return image_make(wasm, buffer_bytes(archive), arguments[3], arguments[1], dirname(path));
}

int main(int count, char **arguments)
{
    struct buffer archive = TRUSTED_BUFFER;
    isolet_status status = make(count, arguments, &archive);
    buffer_clear(&archive);
    if (status != ISOLET_OK)
        (void)fprintf(stderr, "isolet-mkimage: %s\n", error_last());
    return status != ISOLET_OK;
}
