/* One Python guest, with its files, clock and calls. It behaves the same whoever drives it: the live run,
 * a replay or a scout. Everything that it has to wait for suspends it, and is the driver's to supply. */
#ifndef ISOLET_SESSION_GUEST_H
#define ISOLET_SESSION_GUEST_H

#include "base/digest.h"
#include "memory/pool.h"
#include "run/run.h"
#include "session/calls.h"
#include "session/clock.h"

enum guest_state {
    GUEST_IDLE,     /* between turns */
    GUEST_RUNNING,  /* call guest_run */
    GUEST_BLOCKED,  /* call guest_wake when `block` is satisfied */
    GUEST_HUNGRY,   /* a scout that has run all of the source so far */
    GUEST_FINISHED, /* `reply` is set */
    GUEST_FAILED,   /* `fault` says why; it can only be freed */
};

enum guest_role { GUEST_PROGRAM, GUEST_SCOUT, GUEST_PREFIX_SCOUT };

/* What a scout has said of itself through `spine.hint`. */
enum { HINT_GUESSED = 1, HINT_LOOPED = 2 };

struct block {
    enum { BLOCK_CALL, BLOCK_WAIT, BLOCK_POLL, BLOCK_SLEEP } kind;
    int64_t deadline;                 /* on the guest's monotonic clock, or -1 */
    uint32_t handle, reply, capacity; /* of BLOCK_CALL */
};

/* The host's part of the state between two turns, apart from the files. */
struct guest_extras {
    struct moment now;
    uint32_t last_handle;
};

struct guest {
    struct pool *pool;
    struct instance *instance;
    enum guest_state state;
    enum guest_export calling, entry; /* the export in progress, and the one that `request` is for */
    struct buffer request;
    uint32_t request_at, reply_at;
    bool is_single; /* no turn follows, so it need not tidy up */

    isolet_tools *tools; /* as it was last told; NULL if that is not known */
    isolet_limits limits;
    struct guest_clock clock;
    struct sha256 seed;
    uint64_t random_blocks;

    struct call_table table;
    struct block block;
    uint32_t untaken; /* `untaken` is a plain call whose reply did not fit */
    unsigned hints;

    isolet_run *run;               /* gets its output; NULL for none */
    bool is_recorded;              /* keep the next two */
    uint64_t digests[3], digested; /* of requests and each stream; bytes of output in them */

    struct buffer reply, final_value;
    const char *fault;     /* NULL for a trap */
    isolet_status failure; /* of the host, inside an import */
};

/* A guest at the image, or at `pages` and `files` from a checkpoint if they are not empty.
 * For SLOT_BLANK it is RUNNING, until it has started Python. */
isolet_status guest_new(struct pool *pool, enum slot_content content, isolet_bytes pages, isolet_bytes files,
                        const isolet_limits *limits, struct guest **out);

/* Only verifying can fail. */
isolet_status guest_free(struct guest *guest);

/* Begins a TURN record on an idle guest. `tools` is NULL to keep the last ones. */
isolet_status guest_begin(struct guest *guest, const struct record *turn, isolet_tools *tools,
                          const isolet_limits *ceiling, enum guest_role role);

/* Gives a hungry guest more source. */
isolet_status guest_feed(struct guest *guest, isolet_bytes chunk);

/* Runs it for as long as run_poll allows, and updates `state`. Fails only if the host does. */
isolet_status guest_run(struct guest *guest, isolet_run *run, struct meter *meter);

/* Makes a finished guest idle. */
void guest_end_turn(struct guest *guest);

bool guest_is_booting(const struct guest *guest);

/* Whether a failed guest wanted more memory than it may have. */
bool guest_lacks_memory(const struct guest *guest);

/* Of the turn's requests and output so far. */
uint64_t guest_digest(const struct guest *guest);

#endif
