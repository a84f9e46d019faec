/* What the routes do on a worker. */
#ifndef SERVER_ACTIONS_H
#define SERVER_ACTIONS_H

#include "server/work.h"

/* These start a run. */
work_action action_run;
work_action action_turn;
work_action action_answer;
work_action action_isolated_run;

/* Continues the paused turn of `state`, with a list of answers or NULL. */
enum status resume_turn(struct work *work, struct state *state, yyjson_val *answers);

/* These keep, copy and move state. */
work_action action_create;
work_action action_fork;
work_action action_export;
work_action action_import_session;
work_action action_import_run;
work_action action_roll_back;
work_action action_park;

#endif
