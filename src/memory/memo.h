/* Remembers what requests have made of the image's memory, so that a source that comes again need not be
 * compiled again. A slot that is filled from here is, byte for byte, what the guest would have made it.
 * Threads may share a memo. */
#pragma once

#include "memory/slot.h"

struct memo;

/* It holds at most `room` bytes. NULL if there is no memory. */
struct memo *memo_new(size_t room);
void memo_free(struct memo *memo);

enum memo_verdict {
    MEMO_PASSES,   /* the request is new or large, and so not worth keeping */
    MEMO_WANTS,    /* it has come before */
    MEMO_RECALLED, /* the slot is now as it was when the request was kept */
};

/* The slot must be the image. */
enum memo_verdict memo_recall(struct memo *memo, isolet_bytes request, struct slot *slot);

/* The slot must owe its state to the image and the request alone. Without memory, nothing is kept. */
void memo_keep(struct memo *memo, isolet_bytes request, const struct slot *slot);
