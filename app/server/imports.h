/* The bounds on an import, whose body may be far larger than --max-body. A status other than STATUS_OK comes
 * with a problem(). */
#pragma once

#include "server/request.h"
#include "server/work.h"

/* Enough for whatever an export can write, with answers added. */
uint64_t import_body_max(const isolet_limits *limits);

/* The most memory that reading this body takes beyond what has arrived of it. */
uint64_t import_memory_to_come(const struct request *request);

/* Whether the service has that memory. It is for the loop, at any time once the head is read. */
enum status import_check_memory(const struct request *request);

/* action_import_session and action_import_run, for a body of which only the state may pass --max-body. */
work_action action_bounded_import_session;
work_action action_bounded_import_run;
