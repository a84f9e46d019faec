/* One Python guest, with its files, clock and calls. It behaves the same whoever drives it: the live run,
 * a replay or a scout. Everything that it has to wait for suspends it, and is the driver's to supply. */
#pragma once

#include "memory/pool.h"
#include "session/guest/spine.h"

enum guest_state {
    GUEST_IDLE,     /* between turns */
    GUEST_RUNNING,  /* call guest_run */
    GUEST_BLOCKED,  /* call guest_wake when its spine's `block` is satisfied */
    GUEST_HUNGRY,   /* a scout that has run all of the source so far */
    GUEST_FINISHED, /* it has given its reply */
    GUEST_FAILED,   /* `fault` says why; it can only be freed */
};

enum guest_role { GUEST_PROGRAM, GUEST_SCOUT, GUEST_PREFIX_SCOUT };

/* The host's part of the state between two turns, apart from the files. */
struct guest_extras {
    struct moment now;
    uint32_t last_handle;
};

/* A turn is several calls of the guest's exports: the entry, and then `release`. This is how far they are. */
struct guest_exchange {
    enum guest_export calling, entry; /* the export in progress, and the one that got the request */
    struct buffer request, reply;
    uint32_t reply_at; /* in the guest's memory, until it is released */
};

/* Only guest.c writes this, but for the spine. */
struct guest {
    struct pool *pool;
    struct instance *instance;
    enum guest_state state;
    const char *fault; /* NULL for a trap */
    struct guest_exchange exchange;
    size_t receipts_size; /* of those that its turn began with */
    struct spine spine;
};

/* A guest at the image, or at `pages` and `files` from a checkpoint if they are not empty.
 * For SLOT_BLANK it is RUNNING, until it has started Python. */
isolet_status guest_new(struct pool *pool, enum slot_content content, isolet_bytes pages, isolet_bytes files,
                        const isolet_limits *limits, struct guest **out);

/* Only verifying can fail. */
isolet_status guest_free(struct guest *guest);

/* Begins a TURN record on an idle guest. `tools` is NULL to keep the last ones. Unless `stop` is NULL, the
 * program is to fail as that FAILURE record says. */
isolet_status guest_begin(struct guest *guest, const struct record *turn, isolet_tools *tools,
                          const isolet_limits *ceiling, enum guest_role role, const struct record *stop);

/* The most that past turns may keep in files. A turn's own limit counts for a replay, as far as this. */
static inline uint64_t files_ceiling(const isolet_limits *ceiling)
{
    return ceiling->files > ceiling->memory ? ceiling->files : ceiling->memory;
}

/* The turn goes on under these limits. What they let it take is held to `ceiling`; see guest_overspent. */
void guest_set_limits(struct guest *guest, const isolet_limits *limits, const isolet_limits *ceiling);

/* The name of a limit of the ceiling that has refused what the turn's own may have allowed, or NULL. */
const char *guest_overspent(const struct guest *guest, const isolet_limits *ceiling);

/* Whether it is idle, or blocked for a call or a wait, and of a release that can do the next. */
bool guest_can_summarize(const struct guest *guest);

/* Has it append to `notes` the name and the digest of each global. When done, it is idle or blocked again. */
void guest_summarize(struct guest *guest, struct buffer *notes);

/* From now on the guest writes to `run` and sees real time. It is recorded unless `journal` is NULL. */
void guest_go_live(struct guest *guest, isolet_run *run, struct buffer *journal, struct time_source time,
                   bool is_last_turn);

/* Lets a blocked guest go on. */
void guest_wake(struct guest *guest);

/* Gives a hungry guest more source. */
isolet_status guest_feed(struct guest *guest, isolet_bytes chunk);

/* Runs it for as long as run_poll allows, and updates `state`. Fails only if the host does. */
isolet_status guest_run(struct guest *guest, isolet_run *run, struct meter *meter);

/* Makes a finished guest idle. */
void guest_end_turn(struct guest *guest);

/* Makes a waiting guest small, if it can. */
void guest_park(struct guest *guest);

/* Whether it has gone with its worker, and can only be freed. With `asks`, that is true as of now. */
bool guest_is_lost(const struct guest *guest, bool asks);

/* Whether a failed guest wanted more memory than it may have. */
bool guest_lacks_memory(const struct guest *guest);

/* ---- How a turn ended ---- */

/* Fills the result of `run` from a guest that has finished or failed. */
isolet_status ending_report(const struct guest *guest, isolet_run *run);

/* Appends the END or FAILURE record of a finished guest. Its digest leaves out an exception's message and
 * traceback, whose words belong to one version of Python. */
isolet_status ending_record(const struct guest *guest, struct buffer *journal);

enum likeness { ENDED_ALIKE, ENDED_OTHERWISE, ENDED_ELSEWHERE /* than where the turn had failed */ };

/* How a guest that has replayed a turn ended it, beside that record. */
isolet_status ending_compare(const struct guest *guest, const struct record *recorded,
                             enum likeness *likeness);

/* Appends why a guest failed. */
void ending_describe_failure(const struct guest *guest, struct buffer *out);
