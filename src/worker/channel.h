/* The memory that a host shares with a worker, and the messages that pass through it. */
#pragma once

#include "base/base.h"

#include <stdatomic.h>

enum { LANES_MAX = 256, LANE_BYTES = 128 << 10 };

enum side { SIDE_HOST, SIDE_WORKER };

/* A lane joins one thread of each side, and they take turns. The other side may write here at any time. */
struct lane_memory {
    atomic_uint turn;
    atomic_uint size; /* of the part in `bytes`. A message ends with a part that is not full */
    atomic_int cores[2];
    _Alignas(64) char bytes[LANE_BYTES];
};

/* What a worker is to be. It reads this once, before it runs any guest. */
struct worker_setup {
    uint64_t version;
    uint64_t image_size; /* 0 for a worker of compiled programs */
    uint64_t restore, verify, program_cache;
};

struct channel {
    struct worker_setup setup;
    atomic_uint lanes_wanted;
    struct lane_memory lanes[LANES_MAX];
};

/* One side's end of a lane. */
struct lane {
    struct lane_memory *shared;
    enum side side;
    /* Asked each time that a wait has lasted `nap`; false gives up. It may change `nap`. */
    bool (*waits_on)(struct lane *lane);
    int64_t nap;
    unsigned misses, rest; /* spins in a row that came to nothing, and waits to go before the next */
};

/* Both are false if the wait was given up, and the lane is then of no more use. Send only after a receive, or
 * first of all on the host's side. */
bool lane_send(struct lane *lane, isolet_bytes message);
/* Appends the message. It is also false if `out` cannot take that. */
bool lane_receive(struct lane *lane, struct buffer *out);

/* After a wait was given up: whether the other side says that it had begun to read. */
bool lane_was_read(const struct lane *lane);
