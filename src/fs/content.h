/* The bytes of one file. They are kept in blocks, so that growing, cutting or leaving a hole in a large file
 * copies, clears and unmaps nothing large. */
#pragma once

#include "base/base.h"

enum { CONTENT_BLOCK = 32768 };

/* Missing blocks read as zeros, and so does whatever a block holds past `size`. */
struct content {
    uint64_t size;
    char **blocks;
    uint32_t slots;
    uint32_t first_capacity; /* only the first block may be smaller than CONTENT_BLOCK */
};

/* Blocks that files have given up. Handing hundreds of megabytes back to the kernel takes too long for a
 * call. */
struct spare_blocks {
    struct spare_blocks *next;
};

/* The range must be inside the content. */
void content_read(const struct content *content, uint64_t offset, char *out, size_t size);
/* Returns how many bytes it wrote, which is fewer only if the host is out of memory. */
size_t content_write(struct content *content, struct spare_blocks *spare, uint64_t offset,
                     isolet_bytes bytes);
/* A size of 0 frees everything. Without `spare`, blocks are freed at once. */
void content_resize(struct content *content, struct spare_blocks *spare, uint64_t size);

/* The stored part of a block, which is empty for a hole. */
isolet_bytes content_block(const struct content *content, uint64_t index);

/* Never 0. Saved state holds these, so it must never change. */
uint64_t content_checksum(const struct content *content);

void spare_blocks_free(struct spare_blocks *spare);
