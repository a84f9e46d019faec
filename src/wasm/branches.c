/* Reads the profile of branches, whose text branches.h describes. */
#include "wasm/branches.h"

#include "base/digest.h"
#include "wasm/walk.h"

#include <stdio.h>

uint32_t branches_shape(isolet_bytes body)
{
    uint64_t shape = 0;
    struct instruction each;
    for (struct reader code = instructions_of(body); instructions_next(&code, &each);)
        shape = checksum_of((isolet_bytes){(const char *)&each.opcode, sizeof each.opcode}, shape);
    return (uint32_t)shape;
}

struct branches branches_of(isolet_bytes profile, isolet_bytes body)
{
    char key[sizeof "\n01234567 "];
    size_t size = (size_t)snprintf(key, sizeof key, "\n" BRANCHES_SHAPE_FORMAT " ", branches_shape(body));
    const char *line = profile.size ? memmem(profile.data, profile.size, key, size) : NULL;
    if (!line)
        return (struct branches){0};
    return (struct branches){.rest = {line + size, profile.size - size - (size_t)(line - profile.data)}};
}

static bool take_one_of(isolet_bytes *rest, char first, char last)
{
    if (!rest->size || *rest->data < first || *rest->data > last)
        return false;
    *rest = (isolet_bytes){rest->data + 1, rest->size - 1};
    return true;
}

enum way branches_next(struct branches *branches)
{
    while (take_one_of(&branches->rest, '0', '9'))
        branches->unknown = 10 * branches->unknown + (uint64_t)(branches->rest.data[-1] - '0');
    if (branches->unknown) {
        branches->unknown--;
        return WAY_UNKNOWN;
    }
    if (take_one_of(&branches->rest, 't', 't'))
        return WAY_TAKEN;
    return take_one_of(&branches->rest, 'n', 'n') ? WAY_NOT_TAKEN : WAY_UNKNOWN;
}
