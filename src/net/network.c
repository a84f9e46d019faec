/* A grant of the network. It never changes once it is made, so runs on any thread share it. */
#include "net/network.h"

#include <stdlib.h>

isolet_status network_new(const isolet_network_options *options, isolet_network **out)
{
    if (!options->allow_count)
        return fail(ISOLET_E_ARGUMENT, "a network must allow at least one prefix of URLs");
    isolet_network *network = calloc(1, sizeof *network);
    if (!network)
        return fail_nomem();
    network->references = 1;
    *out = network;
    return ISOLET_OK;
}

isolet_network *network_retain(isolet_network *network)
{
    if (network)
        network->references++;
    return network;
}

void network_release(isolet_network *network)
{
    if (network && atomic_fetch_sub(&network->references, 1) == 1)
        free(network);
}
