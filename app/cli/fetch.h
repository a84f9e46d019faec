/* `isolet image --pip`. */
#pragma once

#include "common/options.h"
#include "common/support.h"

/* Adds to `packages` whatever the requirements need and the engine's image lacks. Returns an exit code,
 * having reported any failure. */
int fetch_packages(isolet_engine *base, const struct words *requirements, struct file_list *packages);
