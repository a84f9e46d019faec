/* A caller's limits, as JSON. */
#ifndef SERVER_LIMITS_H
#define SERVER_LIMITS_H

#include "common/json.h"

/* Sets the limits that `object` names, if it is not NULL. One above the operator's is a problem. */
bool limits_read(yyjson_val *object, isolet_limits *limits);

/* Appends an object of those that are below the operator's. */
void limits_put(struct evbuffer *out, const isolet_limits *limits);

#endif
