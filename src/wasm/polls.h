/* Makes the Python guest interruptible, more cheaply than Wasmtime's epochs, whatever its memory holds.
 *
 * A poll reads one byte of a second memory, which the guest's own code cannot name, and calls the import
 * "clock" "tick" unless that is 0. One precedes each branch back. One follows every copy, fill and call to
 * the host, since those may be slow; every indirect call; and enough direct ones that no recursion, and no
 * large tree of calls, is without one. So the longest stretch between two is one descent of the stack,
 * through code that has none of these. */
#ifndef ISOLET_WASM_POLLS_H
#define ISOLET_WASM_POLLS_H

#include "base/buffer.h"

/* Part of the name of compiled code: change it with the pass. */
#define POLLS_VERSION "5"

/* `module` must be valid. It is refused unless strip_module could have made it. Its profile of branches
 * becomes hints. */
isolet_status polls_insert(isolet_bytes module, struct buffer *out);

#endif
