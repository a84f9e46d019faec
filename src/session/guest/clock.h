/* The time that a guest sees. It never goes back, whichever host goes on with the guest. */
#pragma once

#include "session/guest/journal.h"
#include "wasi/wasi.h"

struct moment {
    int64_t monotonic, real, cpu;
};

/* The caller's replacement for the real clock, if `read` is set. */
struct time_source {
    int64_t (*read)(void *context);
    void *context;
};

/* It is live, or follows a script, or else stands still. */
struct guest_clock {
    struct moment now;
    uint64_t reads; /* since the last record */
    bool cpu_was_read;
    struct cursor *script;

    bool live;
    struct buffer *journal;
    struct time_source source;
    int64_t origin, paused, next_change;
};

/* Fills in the time of a turn that begins now. */
void clock_plan_turn(const struct guest_clock *clock, struct time_source source, struct record *turn);

/* Makes a TURN, TICK or WAKE record take effect. */
void clock_apply(struct guest_clock *clock, const struct record *record);

/* Sets a new clock to the time of a checkpoint. */
void clock_restore(struct guest_clock *clock, struct moment now);

/* Has the clock move by the TICK records at `script`; NULL stops it. */
void clock_follow(struct guest_clock *clock, struct cursor *script);

/* Lets the clock run from where it stands. `journal` may be NULL. */
void clock_go_live(struct guest_clock *clock, struct time_source source, struct buffer *journal);

int64_t clock_read(struct guest_clock *clock, enum wasi_clock which);

/* The guest is about to wait. */
void clock_suspend(struct guest_clock *clock);

/* The host's time at which a live clock reaches `deadline`. */
int64_t clock_due(const struct guest_clock *clock, int64_t deadline);

/* Records and applies the end of a wait, which is no earlier than `at_least`. */
void clock_wake(struct guest_clock *clock, int64_t at_least);

/* A moment from saved bytes, brought into the range where sums cannot overflow. */
struct moment moment_clamp(uint64_t monotonic, uint64_t real, uint64_t cpu);
