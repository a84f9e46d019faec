/* The files that go into a run and come out in its result. */
#ifndef ISOLET_RUN_FILES_H
#define ISOLET_RUN_FILES_H

#include "run/run.h"

/* Copies what wasi_changes reports into the result. */
isolet_status run_collect_files(isolet_run *run, struct wasi *wasi);

#endif
