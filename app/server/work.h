/* The worker's side of a job. */
#pragma once

#include "server/store.h"

struct work;

/* The first step. `body` is an empty object if the request has none. It may start `work->run`, whose result
 * becomes the reply, or else write the reply. A status from 400 up goes with the latest problem(). */
typedef enum status work_action(struct work *work, yyjson_val *body);

struct work {
    work_action *action; /* NULL once it has been called */
    bool streams;
    bool is_shed;              /* it was cancelled for the service's memory */
    bool is_unanswerable;      /* it paused, but the reply could not tell of its calls */
    bool ends_run;             /* the id of the entry's run is to be forgotten */
    struct store_entry *entry; /* the one that the request named, or NULL */
    struct store_entry *made;  /* a new one, or NULL */
    struct id ids[ID_KINDS];   /* those that the reply names */
    isolet_run *run;           /* after a step, NULL means that the reply is ready */

    struct evbuffer *body, *events;
    uint64_t promised;   /* bytes that its reply may cost, however short memory is */
    struct reply *reply; /* one line of JSON, or nothing */
    enum status status;
    isolet_event event; /* the latest */
    uint64_t touched;   /* bytes of memory */
    bool has_result;    /* and then the next two are set */
    isolet_outcome outcome;
    isolet_stats stats;
};

/* Goes on for about one time slice, or until the run needs the loop. */
void work_step(struct work *work);

/* These actions start a run. */
work_action action_run;
work_action action_turn;
work_action action_answer;
work_action action_isolated_run;

/* These look at a session's files. */
work_action action_list_files;
work_action action_read_file;

/* These keep, copy and move state. */
work_action action_create;
work_action action_fork;
work_action action_export;
work_action action_import_session;
work_action action_import_run;
work_action action_roll_back;
work_action action_shelve;
