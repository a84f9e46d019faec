/* The Python guest's imports, and all that they show it of the world: tools, time, randomness, mounts and
 * output. */
#pragma once

#include "base/base.h"
#include "session/calls/calls.h"
#include "session/guest/clock.h"
#include "session/guest/sights.h"

/* What a guest has said of itself through `spine.hint`. */
enum { HINT_GUESSED = 1, HINT_LOOPED = 2, HINT_ORDERED = 4 };

/* What a blocked guest waits for. */
struct block {
    enum { BLOCK_CALL, BLOCK_WAIT, BLOCK_POLL, BLOCK_SLEEP } kind;
    int64_t deadline;                 /* on the guest's monotonic clock, or -1 */
    uint32_t handle, reply, capacity; /* of BLOCK_CALL */
};

struct randomness {
    struct sha256 seed;
    uint64_t blocks;    /* drawn in this turn */
    bool seeds_numpy;   /* the next draw is the image's own */
    bool was_drawn;     /* by the program */
    uint64_t own_block; /* which that gets */
};

/* What the guest has done in this turn, by which a replay is checked. */
struct turn_digests {
    bool are_kept, skip_addresses;
    uint64_t of[3];               /* its calls; in format 1, stdout and stderr too */
    struct text_digest output[2]; /* since then */
    uint64_t counted, written;    /* bytes of output */
};

/* Only spine.c writes this, but for the three parts that name another file. */
struct spine {
    struct isolate *isolate;
    bool is_booting;     /* Python is starting */
    isolet_tools *tools; /* as the guest was last told; NULL if that is not known */
    isolet_limits limits;
    uint64_t calls_room; /* bytes that the host will hold of calls, whatever a replayed turn's limits allow */
    isolet_run *run;     /* gets the output; NULL for none */

    struct guest_clock clock; /* clock.c */
    struct call_table table;  /* calls.c */
    struct sights sights;     /* sights.c */
    struct randomness random;
    struct turn_digests digests;

    struct block block;
    uint32_t untaken; /* the handle of the last `call`, whose reply may not have fitted */
    unsigned hints;
    uint64_t displayed;   /* bytes, in this turn */
    bool is_cut;          /* a replay has no more for this turn, and the guest is to end it */
    struct buffer *notes; /* where `note` writes, during a summary */
    struct buffer final_value;
    const char *fault; /* why an import stopped the guest */
    bool is_starved;   /* the host had no memory for an import */
};

extern const struct wasi_host spine_wasi_host;

/* The `ask` of a `struct fs_host`, whose context is a spine. */
isolet_bytes spine_ask(void *spine, isolet_bytes question);

/* The `fault` of a guest that passed `calls_room`. */
extern const char spine_calls_too_large[];

/* Both of the modules that the guest imports, and then NULL. */
extern const struct import_module *const spine_modules[];

/* Becomes the isolate's owner. The guest has no tools, unless spine_know_tools follows. */
void spine_init(struct spine *spine, struct isolate *isolate, const isolet_limits *limits, bool is_booting);
void spine_end_boot(struct spine *spine);

/* Takes the seed and the time of a TURN record. `tools` is NULL to keep the last ones. */
void spine_begin_turn(struct spine *spine, const struct record *turn, isolet_tools *tools, bool seeds_numpy);

/* `ceiling` bounds what they may cost the host. */
void spine_set_limits(struct spine *spine, const isolet_limits *limits, const isolet_limits *ceiling);

/* Frees all that the spine holds but its tools. */
void spine_end_turn(struct spine *spine);

/* Says what tools the guest has. After NULL, the next turn will have to declare them again. */
void spine_know_tools(struct spine *spine, isolet_tools *tools);

/* From now on, each wait tells the guest to end its turn. */
void spine_cut_turn(struct spine *spine);

/* A guest that is blocked for a call or a wait is woken to give them, and then blocks as it was. */
void spine_send_notes(struct spine *spine, struct buffer *notes, bool is_blocked);

void spine_forget_hint(struct spine *spine, unsigned hint);
void spine_send_output(struct spine *spine, isolet_run *run);
void spine_keep_digests(struct spine *spine, bool are_kept);

/* Of a call or a value, in the way of this turn. */
uint64_t spine_checksum(const struct spine *spine, isolet_bytes text, uint64_t seed);

/* Of the turn's calls and output so far. */
uint64_t spine_digest(const struct spine *spine);

/* Whether a blocked guest has what it waits for, leaving time aside. */
bool spine_can_wake(const struct spine *spine);

/* Ends the import that blocked, with whatever has been answered. */
void spine_wake(struct spine *spine);
