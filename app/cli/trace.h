#ifndef CLI_TRACE_H
#define CLI_TRACE_H

#include <isolet.h>

/* Draws the run's tool calls as a timeline on stderr. */
void trace_print(const isolet_result *result);

#endif
