/* A slot's pages as saved bytes. Each is its difference from the image, which is mostly zeros. */
#include "base/error.h"
#include "memory/slot.h"
#include "os/os.h"

#include <inttypes.h>

struct saving {
    const struct slot *slot;
    struct buffer *out;
};

static void xor_pages(uint8_t *restrict out, const uint8_t *restrict a, const uint8_t *restrict b)
{
    for (size_t i = 0; i < PAGE; i++)
        out[i] = a[i] ^ b[i];
}

static bool save_range(void *context, size_t offset, size_t size, bool zero)
{
    const struct saving *saving = context;
    (void)zero;
    for (size_t end = offset + size; offset < end; offset += PAGE) {
        const uint8_t *page = saving->slot->base + offset;
        const uint8_t *original = image_page(saving->slot->image, offset);
        if (memcmp(page, original, PAGE) == 0)
            continue;
        buffer_put_number(saving->out, offset / PAGE);
        uint8_t *room = (uint8_t *)buffer_extend(saving->out, PAGE);
        if (room)
            xor_pages(room, page, original);
    }
    return true;
}

void slot_save(struct slot *slot, struct buffer *out)
{
    slot_unpark(slot);
    struct saving saving = {slot, out};
    buffer_put_number(out, slot->size);
    size_t start = out->size;
    if (out->status ||
        (slot->content == SLOT_MAPPED && os_scan_written(slot->base, slot->size, save_range, &saving)))
        return;
    buffer_truncate(out, start);
    save_range(&saving, 0, slot->size, false);
}

isolet_status slot_load(struct slot *slot, isolet_bytes saved)
{
    struct reader reader = {saved, false};
    uint64_t size = reader_number(&reader);
    if (size < slot->size || size % WASM_PAGE_SIZE)
        return fail(ISOLET_E_SAVED, "the saved memory has an impossible size");
    if (!slot_grow(slot, size))
        return slot->was_refused ? fail(ISOLET_E_SAVED,
                                        "the saved memory is %" PRIu64 " bytes, past the memory limit "
                                        "of %" PRIu64,
                                        size, slot->limit)
                                 : fail_nomem();
    while (reader.rest.size) {
        uint64_t number = reader_number(&reader);
        isolet_bytes page = reader_take(&reader, PAGE);
        if (reader.failed || number >= size / PAGE)
            return fail(ISOLET_E_SAVED, "a saved page is cut short or outside the memory");
        xor_pages(slot->base + number * PAGE, (const uint8_t *)page.data,
                  image_page(slot->image, number * PAGE));
    }
    return ISOLET_OK;
}
