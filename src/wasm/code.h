/* Native code for an image's module. It is trusted, so it comes only from the installation or from the
 * user's own cache, never from an image file. */
#ifndef ISOLET_WASM_CODE_H
#define ISOLET_WASM_CODE_H

#include "memory/image.h"

#include <wasmtime.h>

/* Sets what compiled code depends on. */
void code_configure(wasm_config_t *config);

/* Finds the code, or else compiles it, tells `options->notice`, and tries to cache it. */
isolet_status code_load(wasm_engine_t *engine, const struct image *image,
                        const isolet_engine_options *options, wasmtime_module_t **out);

/* Writes the code into `folder`, under the name that code_load looks for. */
isolet_status code_install(wasmtime_module_t *module, const struct image *image, const char *folder);

#endif
