/* The library counts time in signed nanoseconds. */
#ifndef ISOLET_BASE_TIME_H
#define ISOLET_BASE_TIME_H

#include <stdint.h>
#include <time.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
/* Further off than any deadline, and small enough that a few of them can be added. */
#define FOREVER (INT64_MAX / 8)

static inline int64_t time_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t time_now(void)
{
    return time_read(CLOCK_MONOTONIC);
}

static inline int64_t time_from_seconds(double seconds)
{
    return seconds < (double)FOREVER / 1e9 ? (int64_t)(seconds * 1e9) : FOREVER;
}

static inline double time_to_seconds(int64_t time)
{
    return (double)time / 1e9;
}

static inline int64_t time_later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

#endif
