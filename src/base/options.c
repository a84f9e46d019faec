/* An option struct starts with its size and only grows at its end, so an older one is a prefix of ours. */
#include "base/options.h"

#include "base/error.h"

#include <string.h>

isolet_status options_read(void *ours, const void *theirs, const char *what)
{
    if (!theirs)
        return ISOLET_OK;
    size_t known = *(const size_t *)ours;
    size_t given = *(const size_t *)theirs;
    if (given <= sizeof(size_t))
        return fail(ISOLET_E_ARGUMENT, "%s has no size: start from its _INIT macro", what);
    if (given > known)
        return fail(ISOLET_E_ARGUMENT, "%s is from a later release than this library, " ISOLET_VERSION, what);
    memcpy((size_t *)ours + 1, (const size_t *)theirs + 1, given - sizeof(size_t));
    return ISOLET_OK;
}
