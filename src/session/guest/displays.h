/* What a program displays: Jupyter's bundles. Both functions take `[bundle]`, and set no message. */
#pragma once

#include "run/run.h"

/* For hostile text. Fails with ISOLET_E_ARGUMENT if it is no bundle, or with ISOLET_E_NOMEM. */
isolet_status displays_check(isolet_bytes text);

/* Adds a checked one to the result. The caller keeps them within the `message` limit. */
isolet_status displays_add(isolet_run *run, isolet_bytes text);
