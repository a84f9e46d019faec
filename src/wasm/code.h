/* Native code for an image's module. It is trusted, so it comes only from the installation or from the
 * user's own cache, never from an image file. */
#pragma once

#include "base/base.h"

#include <limits.h>
#include <wasmtime.h>

/* ISOLET_OK for NULL. Otherwise deletes `error`, and fails with `status` and "what: its message". */
isolet_status check_wasmtime(wasmtime_error_t *error, isolet_status status, const char *what);

/* Sets how the guest `module` is compiled, and which features it may use. */
void code_configure(wasm_config_t *config, isolet_bytes module);

/* Finds the code, or else compiles it, tells `options->notice`, and tries to cache it.
 * `path` gets the file that holds it, or is left empty if there is none. */
isolet_status code_load(wasm_engine_t *engine, isolet_bytes module, const struct sha256 *digest,
                        const isolet_engine_options *options, char path[PATH_MAX], wasmtime_module_t **out);

/* Writes the code into `folder`, under the name that code_load looks for. */
isolet_status code_install(wasmtime_module_t *module, const struct sha256 *digest, const char *folder);
