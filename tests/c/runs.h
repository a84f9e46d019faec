/* Short ways to start and drive runs through the public interface. */
#ifndef ISOLET_TESTS_RUNS_H
#define ISOLET_TESTS_RUNS_H

#include "checks.h"

/* echo; fetch, which is awaitable; read, which is early; ask, which pauses; submit, which is final; and
 * refuse. The set lasts as long as the process. */
isolet_tools *test_tools(void);
enum { TEST_TOOLS = 6 };

/* Fails a call of refuse with "refused", and answers any other with its list of arguments. */
isolet_status answer_call(isolet_run *run, const isolet_call *call);

/* Drives a run to its end. Calls are answered, latest first, only once it waits, which gives scouts their
 * turn. A sleep of over a second cancels it. */
isolet_status drive(isolet_run *run);

/* Answers the calls that a paused result left open, in the run that resumes it. */
isolet_status answer_pending(const isolet_run *paused, isolet_run *resumed);

isolet_run_options options_for(const char *source);

/* For guests that may never end, or take all that they can get. */
isolet_limits small_limits(const isolet_engine *engine);

/* These fail the test if the library fails. */
isolet_run *started(isolet_engine *engine, isolet_run_options options);
isolet_run *turn_started(isolet_session *session, isolet_run_options options);
isolet_run *finished(isolet_run *run);
isolet_session *session_in(isolet_engine *engine);
/* The next event that is not the end of a slice. */
isolet_event next_event(isolet_run *run, isolet_event_type expected);

/* These free the run too. */
void assert_value(isolet_run *run, const char *json);
void assert_outcome(isolet_run *run, isolet_outcome outcome, const char *part_of_message);

static inline isolet_bytes bytes_of(isolet_buffer buffer)
{
    return (isolet_bytes){buffer.data, buffer.size};
}

#endif
