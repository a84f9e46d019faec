/* Checks a caller's limits, and moves them into saved state and back, row by row of wire/limits.h. */
#include "run/limits.h"

#include "base/error.h"
#include "base/options.h"
#include "base/time.h"
#include "wire/limits.h"

#include <inttypes.h>
#include <math.h>

/* A reply's length has to fit a signed 32-bit result. */
#define MESSAGE_MAX (UINT64_C(1) << 30)

isolet_status limits_read(isolet_limits *limits, const isolet_limits *given)
{
    *limits = (isolet_limits)ISOLET_LIMITS_INIT;
    TRY(options_read(limits, given, "isolet_limits"));
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        if (limit->kind == LIMIT_SECONDS && !(*limit_seconds(limits, limit) > 0))
            return fail(ISOLET_E_ARGUMENT, "the %s limit must be above 0 seconds, not %g", limit->name,
                        *limit_seconds(limits, limit));
    if (limits->message == 0 || limits->message > MESSAGE_MAX)
        return fail(ISOLET_E_ARGUMENT, "the message limit must be from 1 to %" PRIu64 " bytes", MESSAGE_MAX);
    return ISOLET_OK;
}

void limits_save(const isolet_limits *limits, struct buffer *out)
{
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        buffer_put_number(out, limit->kind == LIMIT_SECONDS
                                   ? (uint64_t)time_from_seconds(*limit_seconds(limits, limit))
                                   : *limit_amount(limits, limit));
}

static double saved_seconds(uint64_t time)
{
    return time >= FOREVER ? INFINITY : time_to_seconds(time ? (int64_t)time : 1);
}

isolet_limits limits_load(struct reader *reader, const isolet_limits *ceiling)
{
    isolet_limits limits = *ceiling;
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++) {
        uint64_t saved = reader_number(reader);
        if (limit->kind == LIMIT_SECONDS)
            *limit_seconds(&limits, limit) = fmin(saved_seconds(saved), *limit_seconds(ceiling, limit));
        else if (saved < *limit_amount(ceiling, limit))
            *limit_amount(&limits, limit) = saved;
    }
    limits.message += limits.message == 0;
    return limits;
}

void limits_raise(isolet_limits *ceiling, const isolet_limits *limits)
{
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        if (limit->kind == LIMIT_SECONDS)
            *limit_seconds(ceiling, limit) =
                fmax(*limit_seconds(ceiling, limit), *limit_seconds(limits, limit));
        else if (*limit_amount(limits, limit) > *limit_amount(ceiling, limit))
            *limit_amount(ceiling, limit) = *limit_amount(limits, limit);
}
