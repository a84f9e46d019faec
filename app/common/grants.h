/* The options that grant folders and URLs, which `run`, `repl` and `serve` share. */
#pragma once

#include <isolet.h>

struct words {
    const char **items;
    size_t count;
};

struct grants {
    struct words writable, read_only, allow, methods, headers;
    bool is_early;
    double timeout;
    const char *ca_file;

    /* From grants_open; NULL for what was not granted. */
    isolet_mounts *mounts;
    isolet_network *network;
};

/* Whether any of the options for requests was given. */
bool grants_name_network(const struct grants *grants);

/* Returns false after a problem. */
bool grants_open(struct grants *grants);

void grants_close(struct grants *grants);
