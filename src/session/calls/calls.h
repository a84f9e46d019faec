/* Tool calls: the record of one, a guest's table of them, and a run's lists of them. calls.c draws a call's
 * life, and is the only file that writes any of these structs. */
#pragma once

#include "run/run.h"
#include "session/calls/tools.h"

/* ---- One call ---- */

/* The name by which a guest asks for an HTTP request. It is no declared tool, and the run answers it. */
#define CALL_REQUEST "<http>"
enum { CALL_IS_REQUEST = 1 << 30 }; /* among the flags of a tool */

/* A call may skip stages, but never goes back. */
enum call_stage { CALL_ASKED, CALL_STARTED, CALL_ANSWERED, CALL_GIVEN, CALL_SEEN, CALL_CLOSED };

struct call {
    isolet_call public; /* the caller's view; its `id` is 0 until a run starts the call */
    enum call_stage stage;
    atomic_uint holders;
    isolet_bytes text;   /* `[name, args, kwargs]`; dropped once nobody needs it */
    bool has_repeats;    /* in the text; see json_split */
    struct buffer reply; /* as docs/guest-abi.md has it */

    /* Its place in a guest's table. */
    uint32_t handle;   /* 0 for an early read that the program has not claimed */
    bool is_final;     /* its answer ends the turn */
    uint64_t checksum; /* of the text, if the guest is recorded */
    uint64_t given_as; /* the number of its answer, among those that the guest was given */

    /* What a run knows of it. */
    uint32_t flags; /* of its tool */
    bool is_known;  /* to the caller, so the result lists it */
    bool is_repeat; /* the program asked the same before, and no scout foresaw it */
    uint64_t scout; /* the last one that reached it */
    char name[];
};

/* Goes through a buffer of `struct call *`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `call` is declared here
#define FOR_EACH_CALL(call, list)                                                                            \
    for (struct call **at_ = (struct call **)(list)->data, *call;                                            \
         at_ && (char *)at_ < (list)->data + (list)->size && (call = *at_, true); at_++)
// NOLINTEND(bugprone-macro-parentheses)

/* Stands in for a text that is not worth keeping. It names no tool. */
#define CALL_NO_TEXT LITERAL("[\"\",[],{}]")

/* Whether its guest has yet to be given an answer. */
static inline bool call_is_awaited(const struct call *call)
{
    return call->stage < CALL_GIVEN;
}

/* Lends the value in its reply; false for an error. */
bool call_value(const struct call *call, isolet_bytes *json);

/* Whether the method of an HTTP request is GET or HEAD. */
bool call_only_gets(const struct call *request);

/* The guest is told that the call has its answer. */
void call_see(struct call *call);

/* The scout of that number has reached an early read. */
void call_reach(struct call *read, uint64_t scout);

/* ---- A guest's table: the calls that it has asked, and not yet taken or dropped ---- */

struct call_table {
    struct buffer held; /* in the order asked */
    uint32_t last_handle;
    uint64_t given;    /* answers so far */
    uint64_t accepted; /* calls of this turn that were not refused */
};

void call_table_init(struct call_table *table, uint32_t last_handle);

/* Closes every call, at the end of a turn. */
void call_table_clear(struct call_table *table);

/* Adds a call with a copy of the guest's hostile text. Fails with ISOLET_E_ARGUMENT if that is no call's
 * text, or ISOLET_E_NOMEM. One of the next two must follow. */
isolet_status call_table_ask(struct call_table *table, isolet_bytes text, struct call **out);
void call_table_accept(struct call_table *table, struct call *call, bool is_final, uint64_t checksum);
isolet_status call_table_refuse(struct call_table *table, struct call *call, const char *why);

/* Gives a copy of `reply` to a call that no run has started: a replay's, or a scout's. */
isolet_status call_table_answer(struct call_table *table, struct call *call, isolet_bytes reply);

/* The guest has taken the reply, or wants none. */
void call_table_close(struct call_table *table, struct call *call);

struct call *call_table_find(const struct call_table *table, uint64_t handle);

/* Of the calls whose answer the guest has not seen, the one that was given it first; or NULL. */
struct call *call_table_first_given(const struct call_table *table);

/* The call that awaits an answer and has this checksum, or NULL. Of several, the one with this handle.
 * Another image may start concurrent calls in another order. */
struct call *call_table_match(const struct call_table *table, uint64_t handle, uint64_t checksum);

/* Of the replies that the guest has not taken. */
uint64_t call_table_reply_bytes(const struct call_table *table);

/* Of the texts of the calls that await an answer. */
uint64_t call_table_bytes(const struct call_table *table);

/* Whether the guest must close a call before it starts another, under that `message` limit. */
bool call_table_is_full(const struct call_table *table, uint64_t message);

/* ---- A run's calls: those that its program made, and reads that were started ahead of it ---- */

struct calls {
    isolet_run *run;
    isolet_tools *tools;
    bool reads_early, gets_early; /* the second: GET and HEAD count as early tools */
    struct buffer all;      /* in the order started; this list holds the calls, and the next two borrow */
    struct buffer active;   /* open, or answered and not claimed */
    struct buffer answered; /* and not yet given to the guest, in the order of their answers */
    struct buffer events;
    size_t next_event;
    uint64_t last_id;
    uint64_t finished_bytes; /* of the texts of finished calls */

    struct buffer recent;        /* checksums of the program's reads since its last write */
    uint64_t spacing;            /* reads between the last two writes, once a write has wasted some; or 0 */
    bool lost_write;             /* one was dropped, and may still be going on */
    uint64_t answers, surprises; /* count what could let a scout see further */
};

/* `earlier_limit` is the highest `calls` limit under which the turn may have begun. */
void calls_init(struct calls *calls, isolet_run *run, isolet_tools *tools, bool reads_early, bool gets_early,
                uint64_t earlier_limit);
void calls_clear(struct calls *calls);

/* The flags of the tool that a call names. */
uint32_t calls_flags_of(const struct calls *calls, const struct call *call);

/* After the real guest has run: cancels what it dropped, and starts what it asked. */
isolet_status calls_attend(struct calls *calls, struct call_table *table);

/* `content` is a JSON value for ISOLET_CALL_ANSWERED, and a message for ISOLET_CALL_FAILED. `type` is NULL,
 * or names what the tool raised. */
isolet_status calls_answer(struct calls *calls, uint64_t id, isolet_call_state state, isolet_bytes content,
                           const char *type);

isolet_status calls_defer(struct calls *calls, uint64_t id);

/* Gives a blocked guest its next answer, and returns the call for the journal; NULL if there is none. */
const struct call *calls_give_next(struct calls *calls, struct call_table *table);

bool calls_next_event(struct calls *calls, isolet_event *event);

static inline bool calls_have_event(const struct calls *calls)
{
    return calls->next_event < calls->events.size;
}

/* Starts a call from a scout's table as an early read. `*asked` becomes the stand-in that the scout keeps. */
isolet_status calls_start_early(struct calls *calls, struct call_table *table, struct call **asked);

/* The oldest unclaimed read with this text that `scout` has not reached yet; scouts count from 1. */
struct call *calls_find_unclaimed(const struct calls *calls, isolet_bytes text, uint64_t scout);

void calls_cancel_unclaimed(struct calls *calls);

/* How many reads may be unclaimed, if a guess could have taken the scout past a write. */
size_t calls_reach_on_a_guess(const struct calls *calls);

/* Cancels unclaimed reads that have their answers, the latest first, until all of them take `most` bytes. */
void calls_shed_answers(struct calls *calls, uint64_t most);

/* Of the open calls. */
struct call_counts {
    size_t pausing, running; /* that the program made */
    size_t writes, repeats;  /* among those */
    size_t all;
    size_t unclaimed, unclaimed_bytes; /* these two count answered ones too */
};

struct call_counts calls_count(const struct calls *calls);

/* Lists the calls in the result. Unless the run pauses, the open ones are cancelled first. */
void calls_finish(struct calls *calls, bool pausing);

/* Appends the calls of a pause. The guest has been given every answer. */
void calls_save(const struct calls *calls, struct buffer *out);

/* The inverse of calls_save, for bytes that may be forged. */
isolet_status calls_load(struct calls *calls, struct reader *reader);

/* Hands the loaded calls to a guest that has come back to the pause, and reports the open ones again. False,
 * with nothing changed, unless they are just the calls that it awaits. */
bool calls_resume(struct calls *calls, struct call_table *table);
