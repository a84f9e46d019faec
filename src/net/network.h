/* A grant of the network: which requests a program may make, and what the host adds to them. */
#pragma once

#include "base/base.h"

#include <stdatomic.h>

struct isolet_network {
    atomic_size_t references;
};

isolet_status network_new(const isolet_network_options *options, isolet_network **out);

/* Both accept NULL. */
isolet_network *network_retain(isolet_network *network);
void network_release(isolet_network *network);
