/* A slot: the address range of one guest's linear memory and fiber stack, and the ways to restore it.
 * Nothing of one run may reach the next, and this is where that is decided. */
#pragma once

#include "memory/image.h"

/* Compiled code makes no bounds checks: it relies on this much being reserved, and a guard after it.
 * There is a guard before it too. */
#define SLOT_RESERVATION (UINT64_C(1) << 32)
enum { SLOT_GUARD = 32 << 20 };

/* With less, CPython's recursion through C would trap before it raised RecursionError. */
enum { SLOT_WASM_STACK = 16 << 20 };

enum slot_content {
    SLOT_MAPPED, /* the image, mapped privately; the only kind that can be restored */
    SLOT_COPIED, /* a private copy of it */
    SLOT_BLANK,  /* the module's data segments, for a guest that has yet to run `init` */
};

struct slot {
    const struct image *image;
    enum slot_content content;
    uint8_t *base;
    size_t size;
    uint64_t limit;   /* on growth */
    bool was_refused; /* growth past the limit was asked for */
    bool is_starved;  /* the kernel failed a growth, perhaps half-way, so it cannot be restored */
    unsigned resets;
    size_t kept, spare;   /* private pages after the last reset; those that the last sweep found unwritten */
    bool discards;        /* the next reset gives the spare pages back */
    isolet_buffer parked; /* see slot_park */
};

isolet_status slot_open(struct slot *slot, const struct image *image, enum slot_content content);
void slot_close(struct slot *slot);

/* False past the limit, or if the host has no memory. */
bool slot_grow(struct slot *slot, size_t size);

/* The top of the fiber stack, which has `*size` bytes below it. */
uint8_t *slot_stack(const struct slot *slot, size_t *size);

/* Each makes a mapped slot the image again, size included, while no guest is on its stack. If one returns
 * false, the slot must be closed. slot_reset copies written pages back; slot_drop gives them to the kernel.
 */
bool slot_reset(struct slot *slot);
bool slot_drop(struct slot *slot);

/* The lines of a mapped slot that differ from the image; or nothing, if there are too many or no memory. The
 * second writes them to a slot that is the image, and of the same size. */
isolet_buffer slot_pack(const struct slot *slot);
void slot_unpack(struct slot *slot, isolet_buffer packed);

/* Makes a slot small, if it can, while its guest waits. Its memory must then not be used until slot_unpark,
 * which does nothing to a slot that is not parked. To restore or close it instead, free `parked`. */
void slot_park(struct slot *slot);
void slot_unpark(struct slot *slot);

/* ISOLET_E_VERIFY unless the slot is the image, byte for byte. */
isolet_status slot_verify(const struct slot *slot);

/* Appends the size and each page that differs from the image. Pages that are merely private are left out,
 * since they would tell of earlier runs. */
void slot_save(struct slot *slot, struct buffer *out);

/* The inverse, onto a slot that is the image, for bytes that may be forged. */
isolet_status slot_load(struct slot *slot, isolet_bytes saved);
