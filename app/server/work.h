/* The worker's side of a job. */
#pragma once

#include "server/store.h"

struct work;

/* The first step. `body` is an empty object if the request has none. It may start `work->run`, whose result
 * becomes the reply, or else write the reply. A status from 400 up goes with the latest problem(). */
typedef enum status work_action(struct work *work, yyjson_val *body);

/* Why the service cancelled a run. */
enum shedding { NOT_SHED, SHED_FOR_SERVICE, SHED_FOR_MEMORY_QUOTA, SHED_FOR_CPU_QUOTA };

/* What is to go into the database. The first two are set before the first step, and the rest by the last. */
struct keeping {
    bool has_key;           /* so any reply is kept */
    bool may_change;        /* the entry */
    struct saving state;    /* its piece is empty if there is nothing new */
    struct evbuffer *reply; /* packed; or NULL */
};

struct work {
    struct tenant *tenant;
    struct policy *policy; /* the tenant's when the request came */
    work_action *action;   /* NULL once it has been called */
    char *path; /* of a file, still with its escapes; and then the body is that file's and not JSON */
    /* An action may set it, to write the reply in place of the run's result. */
    enum status (*conclude)(struct work *work, const isolet_result *result);
    bool streams;
    bool is_minimal; /* the request prefers a small result */
    bool wants_all;  /* but it has asked for what an abridged one left out */
    uint64_t seen;   /* its client has the arguments of the calls up to this id */
    enum shedding shedding;
    bool has_run, was_paused, is_rolled_back;
    bool is_cancelled;         /* that is how its run ended */
    bool is_unanswerable;      /* it paused, but the reply could not tell of its calls */
    bool ends_run;             /* the id of the entry's run is to be forgotten */
    struct store_entry *entry; /* the one that the request named, or NULL */
    struct store_entry *made;  /* a new one, or NULL */
    struct id ids[ID_KINDS];   /* those that the reply names */
    isolet_run *run;           /* after a step, NULL means that the reply is ready */

    struct evbuffer *body, *events;
    struct evbuffer *audit; /* its line so far, or NULL */
    struct keeping keeping;
    uint64_t promised;           /* bytes that its reply may cost, however short memory is */
    struct reply *reply;         /* one line of JSON, a file, or nothing */
    const char *headers;         /* of that; NULL for those of JSON */
    bool is_repeat, is_replayed; /* it is a result that the database had; a reply that a key had */
    enum status status;
    isolet_event event;             /* the latest */
    uint64_t touched, touched_here; /* bytes of memory, and those of them that are in this process */
    bool is_isolated;               /* it was a compiled program that got as far as being compiled */
    bool has_result;                /* and then the next two are set */
    isolet_outcome outcome;
    isolet_stats stats;
};

/* Goes on for about one time slice, or until the run needs the loop. */
void work_step(struct work *work);

/* Gives the work this status. From 400 up, the reply becomes the latest problem(). */
void work_set_status(struct work *work, enum status status);

/* Refuses a session whose turn is waiting. Otherwise it is ready for a turn with these `tools`, or NULL. */
enum status work_ready_turn(struct work *work, yyjson_val *tools);

/* These actions start a run. */
work_action action_run;
work_action action_turn;
work_action action_answer;
work_action action_isolated_run;

/* These keep, copy and move state. */
work_action action_create;
work_action action_fork;
work_action action_export;
work_action action_import_session;
work_action action_import_run;
work_action action_roll_back;
work_action action_shelve;
