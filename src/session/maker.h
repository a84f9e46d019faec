/* Makes an image from a guest module. */
#ifndef ISOLET_SESSION_MAKER_H
#define ISOLET_SESSION_MAKER_H

#include "memory/image.h"

struct making {
    const char *path;
    const char *code_folder; /* gets the native code; or NULL */
    isolet_limits limits;
    bool has_setup; /* a failure to start is then the caller's */
    void (*output)(void *context, isolet_stream stream, isolet_bytes text); /* or NULL */
    void *output_context;
};

/* Starts the module of `parts` over its archive, and writes them with the memory that results. */
isolet_status image_start_and_write(const struct image *parts, const struct making *making);

/* Starts `wasm` over the files of `archive`, and writes its memory as an image at `path`.
 * With `code_folder`, the native code is written there too. What the guest prints goes to stderr. */
isolet_status image_make(isolet_bytes wasm, isolet_bytes archive, const char *python_version,
                         const char *path, const char *code_folder);

#endif
