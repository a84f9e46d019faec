/* From a request to what it asks for. These are the functions of struct http_options. */
#ifndef SERVER_ROUTES_H
#define SERVER_ROUTES_H

#include "server/http.h"

enum status routes_admit(const struct request *request);
void routes_handle(struct exchange *exchange, struct request *request);
void routes_answered(const struct request *request, enum status status, double seconds);

#endif
