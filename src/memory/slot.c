/* The memory of one Python guest. A slot maps the image privately, so the kernel copies a page when the guest
 * first writes it, and can list the pages that it has copied. Restoring, parking and saving a slot all work
 * from that list, so they take time only for what a run has written. */
#include "memory/slot.h"

#include "base/base.h"
#include "engine/runtime.h"
#include "os/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

/* ---- Opening and growing ---- */

/* Growth past this is for real work, where huge pages save most of the faults. Below it pages stay small,
 * since a huge one would turn one written byte into 512 pages to restore. */
enum { SMALL_GROWTH = HUGE_PAGE };

/* A slot is a guard, the memory's reservation, a guard and the fiber stack. With the stack last, the second
 * guard is the stack's too, and a slot takes few mappings. No correct code reaches the first guard: it is
 * there in case the compiler ever takes an address for a signed number. Linux starts a range at a huge page
 * if it is a whole number of them long. */
static size_t slot_span(void)
{
    size_t span = SLOT_GUARD + SLOT_RESERVATION + SLOT_GUARD + runtime_fiber_size(SLOT_WASM_STACK);
    return span + -span % HUGE_PAGE;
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

static bool allow_access(uint8_t *start, size_t size)
{
    return mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
}

/* They then read as the image does. */
static bool discard(const struct slot *slot, size_t offset, size_t size)
{
    return os_discard_around_file(slot->base, &slot->image->view, offset, size);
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

static isolet_status fill_slot(struct slot *slot)
{
    size_t stack_size = 0;
    uint8_t *stack_top = slot_stack(slot, &stack_size);
    if (!allow_access(slot->base, slot->size) || !allow_access(stack_top - stack_size, stack_size) ||
        (slot->content == SLOT_MAPPED && !os_map_file(slot->base, &slot->image->view)))
        return fail(ISOLET_E_NOMEM, "cannot map the memory of another isolate (see vm.max_map_count): %m");
    if (slot->content == SLOT_COPIED)
        memcpy(slot->base + slot->image->snapshot_start, slot->image->snapshot.data,
               slot->image->snapshot.size);
    return slot->content == SLOT_BLANK ? write_segments(slot) : ISOLET_OK;
}

/* The polls' memory is only a flag, but Wasmtime takes it to have a whole reservation too, and aborts on a
 * fault that lies in both. So where the kernel hands out addresses upwards, the first free range will not do.
 */
static uint8_t *reserve_slot(void)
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
    uint8_t *start = reserve_slot();
    if (!start)
        return fail(ISOLET_E_NOMEM, "cannot reserve 4 GiB of address space for another isolate (see ulimit "
                                    "-v and vm.max_map_count): %m");
    *slot = (struct slot){.image = image,
                          .content = content,
                          .base = start + SLOT_GUARD,
                          .size = content == SLOT_BLANK ? image->module_memory : image->memory_size,
                          .limit = GUEST_MEMORY_MAX};
    isolet_status status = fill_slot(slot);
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
    if (!allow_access(slot->base + slot->size, size - slot->size)) {
        slot->is_starved = true;
        return false;
    }
    slot->size = size;
    return true;
}

/* ---- Restoring ----
 * A reset copies the image's bytes over each written page. The page stays private, so the next run takes no
 * fault on it, which would cost several times as much as the copy. But every later reset then has to scan and
 * copy it too, whether or not a run still writes it. So some resets are *sweeps*: they compare each private
 * page with the image first, and count those that are unchanged as *spare*. If there are many spare pages,
 * the next reset gives them back to the kernel. */

enum {
    KEPT_PAGES_MAX = 2048, /* past this many private pages, a reset gives all of them back */
    SWEEP_EVERY = 8,
    MANY_PAGES = 512, /* with more private pages than this, every reset is a sweep */
    /* A page that a run wrote but left as it was looks unused. So unused private pages are given back only
     * when there are more than this many, plus half of all the private ones. */
    SPARE_PAGES_MAX = 24,
    /* If two sweeps in a row count otherwise, the programs vary, and one soon writes what another left spare.
     * Then this many may stay. */
    SPARE_PAGES_MAX_VARIED = 128,
    /* Pages that were only read slow the scan too, so now and then a reset gives everything back. */
    DROP_EVERY = 4096,
    /* From this reset on, a read maps only its own page. That takes more faults at first and makes scans
     * faster, so it pays only in a slot that goes on being used. */
    SPARSE_FROM = 64,
    STACK_KEPT = 128 << 10,
};

static bool shrink_to_image(struct slot *slot)
{
    size_t size = slot->image->memory_size;
    size_t grown = slot->size - size;
    if (slot->is_starved)
        return false;
    slot->size = size;
    return grown == 0 ||
           (os_discard_pages(slot->base + size, grown) && mprotect(slot->base + size, grown, PROT_NONE) == 0);
}

/* Gives back all but the top of the fiber stack, if a run went deeper than that. The page below the top
 * tells: nearly any frame there leaves a return address in it. A miss only costs memory, since the guest
 * cannot read this stack. */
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
    slot->discards = false;
    trim_stack(slot);
    return shrink_to_image(slot) && discard(slot, 0, slot->size);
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

/* Those of the kernel's pages that lie wholly in the range. */
static void discard_within(const struct slot *slot, size_t start, size_t end)
{
    size_t page = os_page_size();
    start += -start % page;
    end -= end % page;
    if (start < end)
        discard(slot, start, end - start);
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
            discard_within(slot, offset, offset + idle);
        else if (!idle)
            memcpy(slot->base + offset, image_page(slot->image, offset), PAGE);
        offset += idle ? idle : PAGE;
    }
    return true;
}

static void note_sweep(struct slot *slot, const struct reset *sweep)
{
    size_t most = sweep->spare == slot->spare ? SPARE_PAGES_MAX : SPARE_PAGES_MAX_VARIED;
    slot->discards = !sweep->discarding && sweep->spare > most + sweep->pages / 2;
    slot->spare = sweep->spare;
}

bool slot_reset(struct slot *slot)
{
    const struct image *image = slot->image;
    bool sweeping = ++slot->resets % SWEEP_EVERY == 0 || slot->kept > MANY_PAGES || slot->discards;
    struct reset reset = {.slot = slot, .sweeping = sweeping, .discarding = slot->discards};
    if (!shrink_to_image(slot))
        return false;
    /* Drop all pages once, to unmap those that the kernel mapped beside earlier reads. */
    if (slot->resets == SPARSE_FROM &&
        os_stop_reading_around(slot->base + image->view.start, image->view.size))
        return slot_drop(slot);
    if (slot->resets % DROP_EVERY == 0 || !os_scan_written(slot->base, slot->size, restore_range, &reset))
        return slot_drop(slot);
    slot->kept = reset.pages;
    if (sweeping)
        note_sweep(slot, &reset);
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

/* ---- Parking ----
 * Most pages that a run writes differ from the image in only a few counters. So a slot that waits keeps just
 * the 64-byte lines that differ, and gives its pages back to the kernel. */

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

isolet_buffer slot_pack(const struct slot *slot)
{
    struct parking parking = {slot, BUFFER(PARKED_PAGES_MAX * (sizeof(struct parked_page) + PAGE)), 0};
    bool packed = os_scan_written(slot->base, slot->size, park_range, &parking) && !parking.bytes.status;
    size_t size = parking.bytes.size;
    char *exact = packed && size ? malloc(size) : NULL;
    if (exact)
        memcpy(exact, parking.bytes.data, size);
    buffer_clear(&parking.bytes);
    return (isolet_buffer){exact, exact ? size : 0};
}

void slot_unpack(struct slot *slot, isolet_buffer packed)
{
    for (size_t at = 0; at < packed.size;) {
        struct parked_page header;
        memcpy(&header, packed.data + at, sizeof header);
        at += sizeof header;
        for (uint64_t lines = header.lines; lines; lines &= lines - 1, at += LINE)
            memcpy(slot->base + header.offset + (size_t)__builtin_ctzll(lines) * LINE, packed.data + at,
                   LINE);
    }
}

void slot_park(struct slot *slot)
{
    if (slot->content != SLOT_MAPPED || slot->parked.data)
        return;
    slot->parked = slot_pack(slot);
    if (slot->parked.data) /* if this fails, unparking still restores the right bytes */
        discard(slot, 0, slot->size);
}

void slot_unpark(struct slot *slot)
{
    slot_unpack(slot, slot->parked);
    buffer_release(&slot->parked);
}

/* ---- Saving and loading ----
 * A page is saved as its XOR with the image's page, which is mostly zeros and compresses well. */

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
    if (size < slot->size || size % WASM_PAGE)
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
