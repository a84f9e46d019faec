/* Makes the first image, from a guest module. The build and the tests use this. */
#pragma once

#include <isolet.h>

/* Starts `wasm` over the files of `archive`, and writes its memory as an image at `path`.
 * With `code_folder`, the native code is written there too. What the guest prints goes to stderr. */
isolet_status image_make(isolet_bytes wasm, isolet_bytes archive, const char *python_version,
                         const char *path, const char *code_folder);
