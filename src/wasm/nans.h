/* Gives the Python guest the NaNs of x86 on another processor. */
#pragma once

#include "base/base.h"

/* When arithmetic makes a NaN out of numbers, as in inf - inf, WebAssembly leaves its sign open. x86 sets it
 * and Arm does not, and a program can see that, so a replay on the one could differ from the run on the
 * other. This pass follows each such instruction with a few that put x86's NaN in the place of a new one. A
 * NaN that only passes through keeps its bits on both.
 *
 * `module` must be valid, and without typed references. */
isolet_status nans_settle(isolet_bytes module, struct buffer *out);
