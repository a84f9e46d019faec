/* A tool's signature, read so that a call can be checked against it. docs/python-api.md lists the types. */
#pragma once

#include "base/base.h"

struct signature;

/* Fails with ISOLET_E_ARGUMENT for text that is no signature, or that names a type which cannot be checked.
 */
isolet_status signature_new(const char *text, struct signature **out);
void signature_free(struct signature *signature);

/* Fails with ISOLET_E_ARGUMENT, in words for the program, if the hostile call does not fit. */
isolet_status signature_check(const struct signature *signature, const isolet_call *call);
