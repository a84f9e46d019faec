/* Compiling a module in the helper isolet-compile. A compiler is not hardened against its input, so it gets a
 * process of its own, with limits. The helper reads a module from stdin, and writes a report to stdout. */
#ifndef ISOLET_PROGRAM_COMPILER_H
#define ISOLET_PROGRAM_COMPILER_H

#include "base/buffer.h"

#include <stdatomic.h>
#include <sys/types.h>
#include <wasmtime.h>

enum verdict {
    VERDICT_COMPILED,
    VERDICT_INVALID,
    VERDICT_REFUSED, /* it is past the compiler's limits */
    VERDICT_LATE,    /* the machine was too busy to tell in time */
    VERDICT_FAILED,  /* the host's fault */
};

/* Followed by `size` bytes: native code if it was compiled, and otherwise the reason in words. */
struct report {
    uint64_t verdict, size;
};

/* The configuration that the helper compiles for, and the host runs with. */
wasm_config_t *compiler_config(void);

/* The most native code that a module of this size may become. */
size_t compiler_code_limit(size_t module_size);

/* The helper's one option. */
#define COMPILER_OPTIMISE "--optimise"

struct compiler {
    pid_t process;
    int socket;
};

/* Starts the helper and gives it the module. */
isolet_status compiler_start(struct compiler *compiler, isolet_bytes module, bool optimise);

/* Waits for the report, unless `abandoned` is raised first, and ends the helper either way.
 * `out` gets the report's bytes, or the reason why there is none. */
enum verdict compiler_finish(struct compiler *compiler, const atomic_bool *abandoned, struct buffer *out);

#endif
