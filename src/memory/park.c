/* Parking. Most pages that a run writes differ from the image in a few counters, so a slot that only waits
 * keeps the lines that differ and gives the pages back. */
#include "memory/slot.h"
#include "os/os.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    LINE = PAGE / 64,
    /* More than this is mostly the program's own data, which would take long to copy and get no smaller. */
    PARKED_PAGES_MAX = 512,
};

/* Followed by the lines whose bits are set. */
struct parked_page {
    uint64_t offset, lines;
};

struct parking {
    const struct slot *slot;
    struct buffer bytes;
    size_t pages;
};

static void park_page(struct parking *parking, size_t offset)
{
    const uint8_t *page = parking->slot->base + offset;
    const uint8_t *original = image_page(parking->slot->image, offset);
    struct parked_page header = {.offset = offset};
    for (size_t at = 0; at < PAGE; at += LINE)
        header.lines |= (uint64_t)(memcmp(page + at, original + at, LINE) != 0) << at / LINE;
    buffer_put(&parking->bytes, &header, sizeof header);
    for (uint64_t lines = header.lines; lines; lines &= lines - 1)
        buffer_put(&parking->bytes, page + (size_t)__builtin_ctzll(lines) * LINE, LINE);
}

static bool park_range(void *context, size_t offset, size_t size, bool zero)
{
    struct parking *parking = context;
    (void)zero;
    parking->pages += size / PAGE;
    if (parking->pages > PARKED_PAGES_MAX)
        return false;
    for (size_t end = offset + size; offset < end; offset += PAGE)
        park_page(parking, offset);
    return true;
}

void slot_park(struct slot *slot)
{
    if (slot->content != SLOT_MAPPED || slot->parked.data)
        return;
    struct parking parking = {slot, BUFFER(SIZE_MAX), 0};
    bool packed = os_scan_written(slot->base, slot->size, park_range, &parking) && !parking.bytes.status;
    size_t size = parking.bytes.size;
    char *exact = packed && size ? malloc(size) : NULL;
    if (exact) {
        slot->parked = (isolet_buffer){memcpy(exact, parking.bytes.data, size), size};
        /* Unparking is right for a page that stays, too. */
        os_discard_pages(slot->base, slot->size);
    }
    buffer_clear(&parking.bytes);
}

void slot_unpark(struct slot *slot)
{
    for (size_t at = 0; at < slot->parked.size;) {
        struct parked_page header;
        memcpy(&header, slot->parked.data + at, sizeof header);
        at += sizeof header;
        for (uint64_t lines = header.lines; lines; lines &= lines - 1, at += LINE)
            memcpy(slot->base + header.offset + (size_t)__builtin_ctzll(lines) * LINE, slot->parked.data + at,
                   LINE);
    }
    buffer_release(&slot->parked);
}
