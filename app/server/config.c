/* The service's default options. */
#include "server/config.h"

#include "common/support.h"

struct config config = {
    .settings = SETTINGS_INIT,
    .listen = "127.0.0.1:8080",
    .connections_max = 10000,
    .running_max = 1000,
    .sessions_max = 20000,
    .body_max = 64 * MIB,
    .idle = 900,
    .client_timeout = 10,
    .drain = 25,
};
