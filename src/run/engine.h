/* What runs need of the public engine. */
#ifndef ISOLET_RUN_ENGINE_H
#define ISOLET_RUN_ENGINE_H

#include "fs/archive.h"

#include <stdatomic.h>

struct pool;
struct programs;

struct isolet_engine {
    atomic_size_t references;
    struct pool *pool;         /* the Python guest */
    struct archive archive;    /* the files of its image */
    struct programs *programs; /* compiled programs */
};

static inline isolet_engine *engine_retain(isolet_engine *engine)
{
    atomic_fetch_add(&engine->references, 1);
    return engine;
}

#endif
