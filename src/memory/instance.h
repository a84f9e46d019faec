/* An instance of the Python guest, whose memory and fiber stack are a slot. */
#ifndef ISOLET_MEMORY_INSTANCE_H
#define ISOLET_MEMORY_INSTANCE_H

#include "engine/isolate.h"
#include "memory/slot.h"

#include <stdatomic.h>

enum guest_export {
    EXPORT_INITIALIZE,
    EXPORT_INIT,
    EXPORT_ALLOC,
    EXPORT_RELEASE,
    EXPORT_EXECUTE,
    EXPORT_PREFIX_BEGIN,
    EXPORT_PREFIX_FEED,
    EXPORT_COUNT,
};

struct instance {
    struct isolate isolate; /* first, so that host functions can get back here */
    struct slot slot;
    wasmtime_func_t exports[EXPORT_COUNT];
    atomic_uchar *ticked; /* what the polls read; see polls.h */
    unsigned memories;    /* made so far */
    struct instance *next_idle;
    int core; /* that it became idle on */
};

/* What instances of one image share. */
struct blueprint {
    wasm_engine_t *engine;
    wasmtime_module_t *module;
    wasmtime_instance_pre_t *pre;
};

typedef isolet_status (*define_imports_fn)(wasmtime_linker_t *linker);

/* Clear it afterwards, whatever the outcome. */
isolet_status blueprint_init(struct blueprint *blueprint, const struct image *image,
                             const isolet_engine_options *options, define_imports_fn define);
void blueprint_clear(struct blueprint *blueprint);

/* Instantiates over the slot as it is, unless that is done already. No guest code runs. */
isolet_status instance_start(struct instance *instance, const struct blueprint *blueprint);

/* Frees the instance and its slot. */
void instance_free(struct instance *instance);

/* Begins a call; the arguments that the export does not take are ignored. */
void instance_call(struct instance *instance, enum guest_export export, uint32_t a, uint32_t b);

/* Whether every call has returned, which leaves the stack pointer where the image has it. */
bool instance_is_at_rest(const struct instance *instance);

#endif
