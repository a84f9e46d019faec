/* The public functions for a grant of the network. */
#include "net/network.h"

isolet_status isolet_network_new(const isolet_network_options *options, isolet_network **out)
{
    isolet_network_options chosen = ISOLET_NETWORK_OPTIONS_INIT;
    TRY(options_read(&chosen, options, "isolet_network_options"));
    return network_new(&chosen, out);
}

void isolet_network_free(isolet_network *network)
{
    network_release(network);
}
