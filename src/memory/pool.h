/* An engine's image, and the restored instances of it that wait for a run. Threads may share a pool. */
#pragma once

#include "engine/isolate.h"
#include "memory/slot.h"

enum guest_export {
    EXPORT_INITIALIZE,
    EXPORT_INIT,
    EXPORT_ALLOC,
    EXPORT_RELEASE,
    EXPORT_EXECUTE,
    EXPORT_PREFIX_BEGIN,
    EXPORT_PREFIX_FEED,
    EXPORT_SUMMARIZE, /* an image of the first release lacks it, and those that follow */
    EXPORT_PREPARE,
    EXPORT_COUNT,
};

/* A request on its way into the guest. */
struct delivery {
    struct buffer request;
    enum guest_export entry;
    size_t split;                 /* the bytes that are for `prepare` */
    bool is_preparing, is_wanted; /* those are going in now; and the memo wants what comes of them */
};

/* An instance of the Python guest, whose memory and fiber stack are a slot. */
struct instance {
    struct isolate isolate; /* first, so that host functions can get back here */
    struct slot slot;
    wasmtime_func_t exports[EXPORT_COUNT];
    atomic_uchar *ticked; /* what the polls read; see rewrite.h */
    unsigned memories;    /* made so far */
    enum guest_export calling;
    struct delivery delivery;
    struct memo *memo; /* its pool's */
    bool is_image;     /* it has been lent with nothing on top of the image, and not called since */
    struct instance *next_idle;
    int core;            /* that it became idle on */
    uint32_t request_at; /* in its memory, until it is released */
    bool is_last;        /* nothing is wanted of it after the reply of its next `execute` */
};

/* For an instance in this process: a lender's `call`, `send` and `go_on`. */
void instance_call(struct instance *instance, enum guest_export export, uint32_t a, uint32_t b);
void delivery_begin(struct instance *instance, enum guest_export entry, struct buffer *request, size_t split);
bool delivery_go_on(struct instance *instance);

/* What instances of one image share. */
struct blueprint {
    wasm_engine_t *engine;
    wasmtime_module_t *module;
    wasmtime_instance_pre_t *pre;
    char code_path[PATH_MAX];
};

struct pool;

/* Where a pool's instances live: in this process, or in workers. */
struct lender {
    /* An instance whose memory is the image, unless SLOT_BLANK, with `pages` from `save` on top, unless
     * empty. */
    isolet_status (*acquire)(struct pool *pool, enum slot_content content, isolet_bytes pages,
                             uint64_t memory_limit, struct instance **out);
    /* Takes an instance back, in whatever state, and restores or destroys it. Only verifying can fail. */
    isolet_status (*release)(struct pool *pool, struct instance *instance);
    /* Begins a call; the arguments that the export does not take are ignored. */
    void (*call)(struct instance *instance, enum guest_export export, uint32_t a, uint32_t b);
    /* Takes the request, and begins the calls that give it to `entry`. Its first `split` bytes go to
     * `prepare` instead. If the guest has no room for it, `execute` gives 0 and the others 1. If it gives no
     * proper address, the result has a wrong type. */
    void (*send)(struct instance *instance, enum guest_export entry, struct buffer *request, size_t split);
    /* When a call has returned: true if it was not the last of those, and the next has begun. */
    bool (*go_on)(struct instance *instance);
    /* As slot_park and slot_save. */
    void (*park)(struct instance *instance);
    isolet_status (*save)(struct instance *instance, struct buffer *out);
    /* NULL, or why the instance has gone with its worker. With `asks`, that is true as of now. */
    const char *(*loss)(struct instance *instance, bool asks);
};

struct archive;

struct pool {
    const struct lender *lender;
    struct workers *workers; /* with the descriptor of the code that they load; or NULL */
    int code;
    const struct import_module *const *modules; /* that the guest imports, up to a NULL */
    struct image image;
    const struct archive *archive; /* the image's, which the engine opens and lends to its guests */
    bool is_first_release;         /* of its guest */
    bool prepares;                 /* its guest has that export */
    bool seeds_numpy;              /* its guest begins a first turn by drawing random bytes for itself */
    struct blueprint blueprint;
    isolet_restore restore; /* as asked for */
    bool lacks_scan;        /* it asked for `reset`, and the scan did not work from the start */
    /* A description is lent for the engine's life, so it cannot change when `cow` takes over. */
    isolet_engine_info info, fallback_info;
    bool verify;
    struct memo *memo;
    struct instance *idle; /* the latest first. This and the next three are under LOCK_POOLS */
    size_t idle_count;
    size_t idle_least;         /* since the surplus was last trimmed */
    struct pool *next_crowded; /* among those that have a surplus */
    _Atomic size_t in_use;
    char path[PATH_MAX], id[17], confinement[64];
};

/* Its instances live in this process, until its lender is changed. A worker gives the `image` that its host
 * has opened, and the path of its code; otherwise both are NULL. */
isolet_status pool_new(const isolet_engine_options *options, const struct import_module *const *modules,
                       const struct image *image, const char *code, struct pool **out);
void pool_free(struct pool *pool);

/* The mode in use. Where that depends on the scan, pool_describe tries one, and pool_restore goes by the
 * latest. */
const isolet_engine_info *pool_describe(const struct pool *pool);
isolet_restore pool_restore(const struct pool *pool);

/* What a fresh run starts from in the pool's restore mode. */
enum slot_content pool_content(const struct pool *pool);
