/* An image: a guest module, its read-only files, and its memory after `init`, in one sealed file. */
#pragma once

#include "base/base.h"
#include "os/home.h"
#include "os/os.h"
#include "wasm/walk.h"

#define GUEST_MEMORY_MAX (UINT64_C(1) << 31)

/* The unit of images, of saved memory and of restoring. The kernel's pages may be several times as large. */
enum { PAGE = 4096 };

struct image {
    struct sealed file;
    const char *python_version;
    isolet_bytes module, data; /* as strip_module leaves them */
    struct sha256 module_digest;
    uint64_t module_memory; /* bytes of memory before `init` */
    isolet_bytes archive;   /* its files, which src/fs reads */
    uint64_t memory_size;   /* and after it */
    /* The whole pages from `snapshot_start`; the memory on either side is zero. */
    isolet_bytes snapshot;
    uint64_t snapshot_start;
    struct os_view view; /* from image_prepare_view */
    bool has_own_view;
};

isolet_status image_open(struct image *image, const char *path);
void image_close(struct image *image);

/* Reads everything but `file` from bytes that may be damaged. The image borrows them. */
isolet_status image_parse(struct image *image, isolet_bytes bytes);

/* Sets the `view` by which slots map the snapshot. */
isolet_status image_prepare_view(struct image *image);

/* Writes an image of the parts in `image`, with `memory` as its snapshot. */
isolet_status image_write(const struct image *image, isolet_bytes memory, const char *path);

/* The image's page at `offset`, which may lie past its end. */
const uint8_t *image_page(const struct image *image, uint64_t offset);
