/* The five arguments of an isolated run as one JSON object, for `isolet isolated` and the service. */
#ifndef COMMON_ISOLATED_REQUEST_H
#define COMMON_ISOLATED_REQUEST_H

#include "common/json.h"
#include "common/settings.h"

#define DEFAULT_RUNNER "LOADER"

/* Options with the operator's runners, or else the default one, and with limits no higher than `limits`. */
isolet_isolated_options isolated_options(const struct words *runners, const isolet_limits *limits);

/* Fills in the arguments, which borrow from `request` and `scratch`. */
bool isolated_read_request(yyjson_val *request, struct evbuffer *scratch, isolet_isolated_options *options);

#endif
