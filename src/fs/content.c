/* The bytes of one file, in blocks that are allocated when they are first written. See content.h. */
#include "fs/content.h"

#include "fs/name.h"

#include <stdlib.h>

static size_t capacity_of(const struct content *content, uint64_t index)
{
    if (index >= content->slots || !content->blocks[index])
        return 0;
    return index ? CONTENT_BLOCK : content->first_capacity;
}

isolet_bytes content_block(const struct content *content, uint64_t index)
{
    size_t capacity = capacity_of(content, index);
    if (!capacity)
        return LITERAL("");
    return (isolet_bytes){content->blocks[index], size_min(capacity, content->size - index * CONTENT_BLOCK)};
}

void content_read(const struct content *content, uint64_t offset, char *out, size_t size)
{
    while (size) {
        isolet_bytes block = content_block(content, offset / CONTENT_BLOCK);
        size_t start = offset % CONTENT_BLOCK, part = size_min(size, CONTENT_BLOCK - start);
        size_t stored = start < block.size ? size_min(part, block.size - start) : 0;
        if (stored)
            memcpy(out, block.data + start, stored);
        memset(out + stored, 0, part - stored);
        out += part;
        offset += part;
        size -= part;
    }
}

uint64_t content_checksum(const struct content *content)
{
    char piece[CONTENT_BLOCK / 4];
    uint64_t sum = 0;
    for (uint64_t offset = 0; offset < content->size; offset += sizeof piece) {
        size_t size = size_min(content->size - offset, sizeof piece);
        content_read(content, offset, piece, size);
        sum = checksum_of((isolet_bytes){piece, size}, sum);
    }
    return sum | 1;
}

static bool set_slots(struct content *content, size_t slots)
{
    char **blocks = (char **)realloc((void *)content->blocks, slots * sizeof *blocks);
    if (!blocks)
        return false;
    for (size_t index = content->slots; index < slots; index++)
        blocks[index] = NULL;
    content->blocks = blocks;
    content->slots = (uint32_t)slots;
    return true;
}

static bool set_first_capacity(struct content *content, size_t capacity)
{
    char *block = realloc(content->blocks[0], capacity);
    if (!block)
        return false;
    if (capacity > content->first_capacity)
        memset(block + content->first_capacity, 0, capacity - content->first_capacity);
    content->blocks[0] = block;
    content->first_capacity = (uint32_t)capacity;
    return true;
}

static char *take_block(struct spare_blocks *spare)
{
    struct spare_blocks *block = spare->next;
    if (!block)
        return malloc(CONTENT_BLOCK);
    spare->next = block->next;
    return (char *)block;
}

static size_t grown(size_t current, size_t needed)
{
    return needed > 2 * current ? needed : 2 * current;
}

/* Makes room for a range of a block, which the caller must then fill. */
static bool reserve_in_block(struct content *content, struct spare_blocks *spare, size_t index, size_t start,
                             size_t end)
{
    if (end <= capacity_of(content, index))
        return true;
    if (index >= content->slots && !set_slots(content, grown(content->slots, index + 1)))
        return false;
    if (index == 0)
        return set_first_capacity(content, size_min(grown(content->first_capacity, end), CONTENT_BLOCK));
    char *block = take_block(spare);
    if (!block)
        return false;
    memset(block, 0, start);
    memset(block + end, 0, CONTENT_BLOCK - end);
    content->blocks[index] = block;
    return true;
}

size_t content_write(struct content *content, struct spare_blocks *spare, uint64_t offset, isolet_bytes bytes)
{
    size_t done = 0;
    while (done < bytes.size) {
        size_t index = offset / CONTENT_BLOCK, start = offset % CONTENT_BLOCK;
        size_t part = size_min(bytes.size - done, CONTENT_BLOCK - start);
        if (!reserve_in_block(content, spare, index, start, start + part))
            break;
        memcpy(content->blocks[index] + start, bytes.data + done, part);
        done += part;
        offset += part;
        if (offset > content->size)
            content->size = offset;
    }
    return done;
}

static void drop_block(struct content *content, struct spare_blocks *spare, size_t index)
{
    struct spare_blocks *block = (struct spare_blocks *)content->blocks[index];
    content->blocks[index] = NULL;
    if (block && index && spare) {
        block->next = spare->next;
        spare->next = block;
    } else {
        free(block);
    }
}

/* Gives back the room as well, since the limit counts only sizes. */
static void cut_content(struct content *content, struct spare_blocks *spare, uint64_t size)
{
    size_t kept = (size + CONTENT_BLOCK - 1) / CONTENT_BLOCK;
    size_t used = size_min(content->slots, (content->size + CONTENT_BLOCK - 1) / CONTENT_BLOCK);
    for (size_t index = kept; index < used; index++)
        drop_block(content, spare, index);
    if (size == 0) {
        free((void *)content->blocks);
        *content = (struct content){0};
        return;
    }
    size_t last = kept - 1, end = size - last * CONTENT_BLOCK, stored = content_block(content, last).size;
    if (end < stored)
        memset(content->blocks[last] + end, 0, stored - end);
    if (size < content->first_capacity / 2)
        (void)set_first_capacity(content, size);
    if (kept < content->slots / 4)
        (void)set_slots(content, kept);
}

void content_resize(struct content *content, struct spare_blocks *spare, uint64_t size)
{
    if (size < content->size || size == 0)
        cut_content(content, spare, size);
    content->size = size;
}

void spare_blocks_free(struct spare_blocks *spare)
{
    while (spare->next)
        free(take_block(spare));
}
