#include "program/programs.h"

#include "base/error.h"

#include <stdlib.h>

struct programs {
    size_t cache_bytes;
};

isolet_status programs_new(size_t cache_bytes, struct programs **out)
{
    struct programs *programs = calloc(1, sizeof *programs);
    if (!programs)
        return fail_nomem();
    programs->cache_bytes = cache_bytes;
    *out = programs;
    return ISOLET_OK;
}

void programs_free(struct programs *programs)
{
    free(programs);
}
