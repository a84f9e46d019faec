#ifndef SERVER_LISTENER_H
#define SERVER_LISTENER_H

#include <stddef.h>

enum { ADDRESS_TEXT_MAX = 80 };

/* Listens on HOST:PORT, and writes the address that it got to `bound`. Without a token that must be a
 * loopback address. Returns the socket, or -1 after a problem. */
int listener_open(const char *address, char bound[ADDRESS_TEXT_MAX]);

#endif
