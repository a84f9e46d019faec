/* The checks of an isolated run that come before its program is compiled. */
#ifndef ISOLET_PROGRAM_REQUEST_H
#define ISOLET_PROGRAM_REQUEST_H

#include "base/digest.h"

/* The first check that fails, or OK. Decodes the program into `module`, whose status tells of no memory. */
isolet_isolated_code request_check(const isolet_isolated_options *request, struct buffer *module,
                                   struct sha256 *digest);

#endif
