/* Who may use the service. */
#ifndef SERVER_ACCESS_H
#define SERVER_ACCESS_H

#include "server/request.h"

#include <sys/socket.h>

/* Takes the token out of the environment, so that no command inherits it. Returns false after a problem. */
bool access_read_token(void);

bool access_is_loopback(const struct sockaddr *address);

/* STATUS_OK, or a refusal with the latest problem(). A request that `is_public` needs no token. */
enum status access_check(const struct request *request, bool is_public);

#endif
