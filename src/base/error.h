/* The message behind isolet_last_error. */
#ifndef ISOLET_BASE_ERROR_H
#define ISOLET_BASE_ERROR_H

#include <isolet.h>

/* Sets this thread's message, with control characters replaced. The arguments may include the last one. */
void error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *error_last(void);

/* Sets the message and evaluates to `status`. */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_nomem() fail(ISOLET_E_NOMEM, "the host is out of memory")

/* Returns from the calling function unless `call` gives ISOLET_OK. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        isolet_status tried_ = (call);                                                                       \
        if (tried_ != ISOLET_OK)                                                                             \
            return tried_;                                                                                   \
    } while (0)

#endif
