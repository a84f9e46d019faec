/* Who may use the service, and where it listens. */
#pragma once

#include "base/base.h"
#include "server/request.h"

/* Takes the token out of the environment, so that no command inherits it. Returns false after a problem. */
bool access_read_token(void);

/* Whom a route is for. Without --config, one caller is both the operator and the tenant. */
enum audience { FOR_TENANTS, FOR_OPERATOR, FOR_BOTH, FOR_ALL };

/* Who sent the request, by its token or key. */
struct caller access_identify(const struct request *request);

/* STATUS_OK, or a refusal with the latest problem(). The request's caller must be known. */
enum status access_check(const struct request *request, enum audience audience);

enum { ADDRESS_TEXT_MAX = 80 };

/* Listens on HOST:PORT, and writes the address that it got to `bound`. Without a token that must be a
 * loopback address. Returns the socket, or -1 after a problem. */
int listener_open(const char *address, char bound[ADDRESS_TEXT_MAX]);

/* In constant time. */
bool digest_equals(const struct sha256 *left, const struct sha256 *right);
