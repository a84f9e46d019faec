/* A run's calls as the host sees them: those that the program made, and reads that were started ahead of it.
 */
#ifndef ISOLET_SESSION_CALLS_H
#define ISOLET_SESSION_CALLS_H

#include "session/guest.h"

struct call {
    isolet_call public;
    uint32_t handle; /* of the guest's future; 0 for an early read that is not claimed */
    uint32_t flags;  /* of its tool */
    bool is_known;   /* to the caller */
    bool is_repeat;  /* the program asked the same before, and no scout foresaw it */
    uint64_t scout;  /* the last one that reached it */
    struct request request;
    struct buffer reply;
    char name[];
};

struct calls {
    isolet_run *run;
    isolet_tools *tools;
    bool reads_early;
    struct buffer all;     /* each of these three holds `struct call *` */
    struct buffer active;  /* open, or answered and not claimed */
    struct buffer arrived; /* answered, and not yet given to the guest */
    struct buffer events;
    size_t next_event;
    uint64_t last_id, kept_bytes;

    struct buffer recent;        /* checksums of the program's reads since its last write */
    bool lost_write;             /* one was dropped, and may still be going on */
    uint64_t answers, surprises; /* count what could let a scout see further */
};

// NOLINTBEGIN(bugprone-macro-parentheses): `call` is declared here
#define FOR_EACH_CALL(call, list)                                                                            \
    for (struct call **at_ = (struct call **)(list)->data, *call;                                            \
         at_ && (char *)at_ < (list)->data + (list)->size && (call = *at_, true); at_++)
// NOLINTEND(bugprone-macro-parentheses)

void calls_init(struct calls *calls, isolet_run *run, isolet_tools *tools, bool reads_early);
void calls_clear(struct calls *calls);

/* Adds an open call, with a copy of the request. The caller is not told of it yet. */
isolet_status calls_add(struct calls *calls, uint64_t id, const struct request *request, struct call **out);

/* Has a CALL event follow, unless its tool pauses. */
isolet_status calls_announce(struct calls *calls, struct call *call);

/* Takes a call out of the active ones, with a DROP event if it is open. */
void calls_cancel(struct calls *calls, struct call *call);

/* Moves an answered call that has a handle to `arrived`. */
void calls_arrive(struct calls *calls, struct call *call);

/* `content` is a JSON value for ISOLET_CALL_ANSWERED, and a message for ISOLET_CALL_FAILED. */
isolet_status calls_answer(struct calls *calls, uint64_t id, isolet_call_state state, isolet_bytes content);

/* Gives the answers that have arrived to a blocked guest, and records them. `journal` may be NULL. */
void calls_deliver(struct calls *calls, struct guest *guest, struct buffer *journal);

bool calls_next_event(struct calls *calls, isolet_event *event);

static inline bool calls_have_event(const struct calls *calls)
{
    return calls->next_event < calls->events.size;
}

/* Of the open calls. */
struct call_counts {
    size_t pausing, running; /* that the program made */
    size_t writes, repeats;  /* among those */
    size_t all;
    size_t unclaimed, unclaimed_bytes; /* these two count answered ones too */
};

struct call_counts calls_count(const struct calls *calls);

/* Lists the calls in the result. Unless the run pauses, the open ones are cancelled first. */
isolet_status calls_finish(struct calls *calls, bool pausing);

#endif
