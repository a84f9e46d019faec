#include "memory/slot.h"

#include "base/error.h"
#include "engine/runtime.h"
#include "os/os.h"

#include <inttypes.h>
#include <sys/mman.h>

enum {
    /* Copying a page back is several times cheaper than a fault on it, but an idle slot holds on to it. */
    KEPT_PAGES_MAX = 2048,
    /* Every private page is scanned and copied by every later reset. So one reset in so many is a sweep,
     * which counts the private pages that its run did not write, and so is every reset of a slot with many.
     */
    SWEEP_EVERY = 8,
    MANY_PAGES = 512,
    /* A run writes some pages and leaves them as they were. Past this many more than half of
     * those kept, the next sweep gives them back. */
    SPARE_PAGES_MAX = 24,
    /* Pages that were only read slow the scan too. */
    DROP_EVERY = 4096,
    /* Taking pages one fault at a time pays only in a slot that goes on being used. */
    SPARSE_FROM = 64,
    STACK_KEPT = 128 << 10,
    /* Growth past this is for real work, where huge pages save most of the faults. */
    SMALL_GROWTH = 16 << 20,
};

/* A slot is a guard, the memory's reservation, a guard and the fiber stack. With the stack last, the second
 * guard is the stack's too, and a slot takes few mappings. No correct code reaches the first guard: it is
 * there in case the compiler ever takes an address for a signed number. */
static size_t slot_span(void)
{
    return SLOT_GUARD + SLOT_RESERVATION + SLOT_GUARD + runtime_fiber_size(SLOT_WASM_STACK);
}

static uint8_t *slot_start(const struct slot *slot)
{
    return slot->base - SLOT_GUARD;
}

uint8_t *slot_stack(const struct slot *slot, size_t *size)
{
    *size = runtime_fiber_size(SLOT_WASM_STACK);
    return slot_start(slot) + slot_span();
}

static bool allow(uint8_t *start, size_t size)
{
    return mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
}

static bool map_snapshot(const struct slot *slot)
{
    const struct image *image = slot->image;
    return image->snapshot.size == 0 ||
           os_map_file(slot->base + image->snapshot_start, image->snapshot.size, image->file.descriptor,
                       image->snapshot.data - image->file.bytes.data);
}

static isolet_status write_segments(const struct slot *slot)
{
    for (struct reader data = {slot->image->data, false}; data.rest.size;) {
        uint64_t address = reader_number(&data);
        isolet_bytes bytes = reader_field(&data);
        if (data.failed || address > slot->size || bytes.size > slot->size - address)
            return fail(ISOLET_E_IMAGE, "the guest has a data segment outside its memory");
        memcpy(slot->base + address, bytes.data, bytes.size);
    }
    return ISOLET_OK;
}

static isolet_status fill(struct slot *slot)
{
    size_t stack_size = 0;
    uint8_t *stack_top = slot_stack(slot, &stack_size);
    if (!allow(slot->base, slot->size) || !allow(stack_top - stack_size, stack_size) ||
        (slot->content == SLOT_MAPPED && !map_snapshot(slot)))
        return fail(ISOLET_E_NOMEM, "cannot map the memory of another isolate (see vm.max_map_count): %m");
    if (slot->content == SLOT_COPIED)
        memcpy(slot->base + slot->image->snapshot_start, slot->image->snapshot.data,
               slot->image->snapshot.size);
    return slot->content == SLOT_BLANK ? write_segments(slot) : ISOLET_OK;
}

/* The polls' memory is only a flag, but Wasmtime takes it to have a whole reservation too, and aborts on a
 * fault that lies in both. So where the kernel hands out addresses upwards, the first free range will not do.
 */
static uint8_t *reserve(void)
{
    uint8_t *first = os_reserve(slot_span());
    if (!first || (uintptr_t)first - runtime_flags_end() >= SLOT_RESERVATION)
        return first;
    uint8_t *second = os_reserve(slot_span());
    munmap(first, slot_span());
    return second;
}

isolet_status slot_open(struct slot *slot, const struct image *image, enum slot_content content)
{
    uint8_t *start = reserve();
    if (!start)
        return fail(ISOLET_E_NOMEM, "cannot reserve 4 GiB of address space for another isolate: %m");
    *slot = (struct slot){.image = image,
                          .content = content,
                          .base = start + SLOT_GUARD,
                          .size = content == SLOT_BLANK ? image->module_memory : image->memory_size,
                          .limit = GUEST_MEMORY_MAX};
    isolet_status status = fill(slot);
    if (status != ISOLET_OK)
        slot_close(slot);
    return status;
}

void slot_close(struct slot *slot)
{
    if (slot->base)
        munmap(slot_start(slot), slot_span());
    slot->base = NULL;
}

bool slot_grow(struct slot *slot, size_t size)
{
    if (size <= slot->size)
        return true;
    if (size > slot->limit || size > GUEST_MEMORY_MAX) {
        slot->was_refused = true;
        return false;
    }
    size_t small_end = slot->image->memory_size + SMALL_GROWTH;
    if (slot->size <= small_end && size > small_end)
        os_prefer_huge_pages(slot->base + small_end, SLOT_RESERVATION - small_end);
    if (!allow(slot->base + slot->size, size - slot->size)) {
        slot->is_starved = true;
        return false;
    }
    slot->size = size;
    return true;
}

static bool shrink(struct slot *slot)
{
    size_t size = slot->image->memory_size;
    size_t grown = slot->size - size;
    if (slot->is_starved)
        return false;
    slot->size = size;
    return grown == 0 ||
           (os_discard_pages(slot->base + size, grown) && mprotect(slot->base + size, grown, PROT_NONE) == 0);
}

/* The guest cannot read this stack, so this only saves memory. Any frame that reaches the page below the
 * kept part leaves a return address in it, or is so large that it is rare. */
static void trim_stack(const struct slot *slot)
{
    size_t size = 0;
    uint8_t *kept = slot_stack(slot, &size) - STACK_KEPT;
    if (memcmp(kept - PAGE, image_page(slot->image, UINT64_MAX), PAGE) != 0)
        os_discard_pages(kept + STACK_KEPT - size, size - STACK_KEPT);
}

bool slot_drop(struct slot *slot)
{
    slot->kept = slot->spare = 0;
    trim_stack(slot);
    return shrink(slot) && os_discard_pages(slot->base, slot->size);
}

struct reset {
    const struct slot *slot;
    size_t pages, spare;
    bool sweeping, discarding;
};

static bool is_unchanged(const struct slot *slot, size_t offset)
{
    return memcmp(slot->base + offset, image_page(slot->image, offset), PAGE) == 0;
}

static bool overlaps_snapshot(const struct image *image, size_t offset, size_t size)
{
    return offset < image->snapshot_start + image->snapshot.size && offset + size > image->snapshot_start;
}

static bool restore_range(void *context, size_t offset, size_t size, bool zero)
{
    struct reset *reset = context;
    const struct slot *slot = reset->slot;
    if (zero && !overlaps_snapshot(slot->image, offset, size))
        return true;
    reset->pages += size / PAGE;
    if (reset->pages > KEPT_PAGES_MAX)
        return false;
    for (size_t end = offset + size; offset < end;) {
        size_t idle = 0;
        while (reset->sweeping && offset + idle < end && is_unchanged(slot, offset + idle))
            idle += PAGE;
        reset->spare += idle / PAGE;
        if (idle && reset->discarding)
            os_discard_pages(slot->base + offset, idle);
        else if (!idle)
            memcpy(slot->base + offset, image_page(slot->image, offset), PAGE);
        offset += idle ? idle : PAGE;
    }
    return true;
}

static bool starts_afresh(const struct slot *slot)
{
    const struct image *image = slot->image;
    if (slot->resets == SPARSE_FROM)
        return os_stop_reading_around(slot->base + image->snapshot_start, image->snapshot.size);
    return slot->resets % DROP_EVERY == 0;
}

/* Restored pages stay private, so the next run takes no faults on them. */
bool slot_reset(struct slot *slot)
{
    bool discarding = slot->spare > SPARE_PAGES_MAX + slot->kept / 2;
    bool sweeping = ++slot->resets % SWEEP_EVERY == 0 || slot->kept > MANY_PAGES || discarding;
    struct reset reset = {.slot = slot, .sweeping = sweeping, .discarding = discarding};
    if (!shrink(slot))
        return false;
    if (starts_afresh(slot) || !os_scan_written(slot->base, slot->size, restore_range, &reset))
        return slot_drop(slot);
    slot->kept = reset.pages;
    slot->spare = discarding ? 0 : reset.spare;
    trim_stack(slot);
    return true;
}

isolet_status slot_verify(const struct slot *slot)
{
    if (slot->size != slot->image->memory_size)
        return fail(ISOLET_E_VERIFY, "a restored slot has %zu bytes, and the image %" PRIu64, slot->size,
                    slot->image->memory_size);
    for (size_t offset = 0; offset < slot->size; offset += PAGE)
        if (!is_unchanged(slot, offset))
            return fail(ISOLET_E_VERIFY, "a restored slot differs from the image in the page at %#zx",
                        offset);
    return ISOLET_OK;
}
