#include "run/limits.h"

#include "base/error.h"
#include "base/options.h"
#include "base/time.h"

#include <inttypes.h>
#include <math.h>

/* A reply's length has to fit a signed 32-bit result. */
#define MESSAGE_MAX (UINT64_C(1) << 30)

/* Saved state holds the times and then the sizes, in these orders. */
#define TIMES(X) X(cpu) X(wall) X(replay)
#define SIZES(X) X(memory) X(output) X(message) X(files) X(calls) X(journal)

static isolet_status check_time(const char *name, double seconds)
{
    return seconds > 0
               ? ISOLET_OK
               : fail(ISOLET_E_ARGUMENT, "the %s limit must be above 0 seconds, not %g", name, seconds);
}

isolet_status limits_read(isolet_limits *limits, const isolet_limits *given)
{
    *limits = (isolet_limits)ISOLET_LIMITS_INIT;
    TRY(options_read(limits, given, "isolet_limits"));
#define CHECK(name) TRY(check_time(#name, limits->name));
    TIMES(CHECK)
    if (limits->message == 0 || limits->message > MESSAGE_MAX)
        return fail(ISOLET_E_ARGUMENT, "the message limit must be from 1 to %" PRIu64 " bytes", MESSAGE_MAX);
    return ISOLET_OK;
}

void limits_save(const isolet_limits *limits, struct buffer *out)
{
#define SAVE_TIME(name) buffer_put_number(out, (uint64_t)time_from_seconds(limits->name));
#define SAVE_SIZE(name) buffer_put_number(out, limits->name);
    TIMES(SAVE_TIME)
    SIZES(SAVE_SIZE)
}

static double load_time(struct reader *reader, double ceiling)
{
    uint64_t time = reader_number(reader);
    return fmin(time >= FOREVER ? INFINITY : time_to_seconds(time ? (int64_t)time : 1), ceiling);
}

static uint64_t load_size(struct reader *reader, uint64_t ceiling)
{
    uint64_t size = reader_number(reader);
    return size < ceiling ? size : ceiling;
}

isolet_limits limits_load(struct reader *reader, const isolet_limits *ceiling)
{
    isolet_limits limits = *ceiling;
#define LOAD_TIME(name) limits.name = load_time(reader, ceiling->name);
#define LOAD_SIZE(name) limits.name = load_size(reader, ceiling->name);
    TIMES(LOAD_TIME)
    SIZES(LOAD_SIZE)
    limits.message += limits.message == 0;
    return limits;
}

void limits_raise(isolet_limits *ceiling, const isolet_limits *limits)
{
#define RAISE(name) ceiling->name = limits->name > ceiling->name ? limits->name : ceiling->name;
    TIMES(RAISE)
    SIZES(RAISE)
}
