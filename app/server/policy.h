/* What one tenant may do: its keys, limits, quotas, images, commands and grants. */
#pragma once

#include "base/base.h"
#include "common/options.h"

#include <stdatomic.h>

/* The only tenant of a service without --config. */
#define DEFAULT_TENANT "default"

enum { TENANT_NAME_MAX = 64, IMAGE_NAME_MAX = 255 };

/* For no bound, a count is UINT64_MAX and `cpu` is INFINITY. */
struct quotas {
    uint64_t running, requests, sessions;
    uint64_t memory, stored; /* bytes */
    double cpu;
    uint64_t period; /* seconds */
};

struct keys {
    struct sha256 *items;
    size_t count;
};

/* It never changes once it has been read, so threads may share it. */
struct policy {
    atomic_uint holders;
    uint64_t serial; /* no other policy has the same */
    char name[TENANT_NAME_MAX + 1];
    size_t line; /* of its name in the file */
    struct keys keys;
    struct settings settings; /* without an engine. Its limits are the most that a caller may ask for */
    struct words runners;
    struct quotas quotas;
    struct words given; /* the names of the options that the file has set */
    struct words texts; /* that it owns, and that the other members point to */
};

struct policies {
    struct policy **items;
    size_t count;
};

/* Reads those of --config, or else makes one from the command line. Returns false after a problem. Call
 * policies_release whatever the outcome. */
bool policies_read(struct policies *out);
void policies_release(struct policies *policies);

/* Puts the policy's place in the file before the latest problem(), and returns false. */
bool policy_blame(const struct policy *policy);

struct policy *policy_share(struct policy *policy);
void policy_release(struct policy *policy);

/* What callers call an image: the last part of its path, without ".image". */
struct image_name {
    char text[IMAGE_NAME_MAX + 1];
};

struct image_name image_name_of(const char *image);

/* The image of this name, or for NULL the one for callers that name none. NULL after a problem. */
const char *policy_image(const struct policy *policy, const char *name);

/* Whether its programs may send a request that does more than read. */
bool policy_may_write_to_network(const struct policy *policy);
