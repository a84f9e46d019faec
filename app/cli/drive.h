/* The command line's loop over one run: its tools, its output, its streamed source and Ctrl-C. */
#pragma once

#include "common/options.h"

/* Takes `run` to its end, with its source from stdin if that is streamed. A signal that would end the
 * process cancels the run instead. Returns EXIT_DONE if there is a result, else an exit code after a report.
 */
int drive(isolet_run *run, const struct settings *settings, bool source_from_stdin);

/* The signal that cancelled the latest run, or 0. */
int drive_signal(void);

/* The exit code for that signal, or for a failed write to stdout, if there was either. */
int drive_exit_code(int otherwise);

/* Shows on stderr what went wrong in a run, if anything did. */
void drive_report(const isolet_result *result, const isolet_limits *limits);

/* Draws the run's tool calls as a timeline on stderr. */
void trace_print(const isolet_result *result);
