/* libc's local time, which on WASI is always UTC. `_isolet.zones` reads the zone that TZ names, and this file
 * looks times up in it. It does so without Python, since SQLite asks while no thread state is held.
 * Where standards leave a choice, the answers are glibc's. */
#include "guest.h"

#include <time.h>

enum { HOUR = 3600, DAY = 24 * HOUR, WEEK_DAYS = 7, EPOCH_YEAR = 70, NAME_SIZE = 32 };

/* `_isolet.zones` packs these three structs. */
struct period {
    int64_t start;
    int32_t offset; /* seconds east of UTC */
    int32_t is_dst;
    char name[NAME_SIZE];
};

/* A yearly change of clocks: `seconds` after the start of a day, or of the first `weekday` from that day on.
 * Day 0 is the last of the month before. */
struct change {
    int32_t month, day, weekday, seconds;
};

struct zone {
    struct change changes[2]; /* to DST, and back */
    struct period yearly[2];  /* standard time and DST. They hold from the first one's start */
    struct period history[];  /* in order, for the times before that */
};

static struct {
    PyObject *packed; /* bytes, or NULL for UTC */
    char *setting;    /* the value of TZ that it was read for */
    const struct zone *zone;
    size_t history_size;
    int64_t last_offset; /* decides which of two readings mktime gives to an hour that comes twice */
} local;

int zone_follow_setting(void)
{
    const char *setting = getenv("TZ");
    if (setting && local.setting ? strcmp(setting, local.setting) == 0 : setting == local.setting)
        return 0;
    char *copy = setting ? strdup(setting) : NULL;
    PyObject *packed = copy ? call_python("zones", "read", "(y)", copy) : NULL;
    if (setting && !packed) {
        free(copy);
        return discard(PyErr_Occurred() ? NULL : PyErr_NoMemory());
    }
    free(local.setting);
    local.setting = copy;
    Py_XSETREF(local.packed, packed);
    local.zone = packed ? (const struct zone *)PyBytes_AS_STRING(packed) : NULL;
    if (packed)
        local.history_size = ((size_t)PyBytes_GET_SIZE(packed) - sizeof(struct zone)) / sizeof(struct period);
    return 0;
}

static int64_t time_of_change(const struct change *change, int year, const struct period *before)
{
    struct tm date = {.tm_year = year, .tm_mon = change->month, .tm_mday = change->day};
    int64_t midnight = timegm(&date);
    int days = change->weekday < 0 ? 0 : (change->weekday - date.tm_wday + WEEK_DAYS) % WEEK_DAYS;
    return midnight + (int64_t)days * DAY + change->seconds - before->offset;
}

static const struct period *yearly_period(const struct zone *zone, time_t time)
{
    struct tm date;
    if (!zone->yearly[1].is_dst || !gmtime_r(&time, &date))
        return &zone->yearly[0];
    int year = Py_MAX(date.tm_year, EPOCH_YEAR);
    int64_t start = time_of_change(&zone->changes[0], year, &zone->yearly[0]);
    int64_t end = time_of_change(&zone->changes[1], year, &zone->yearly[1]);
    return &zone->yearly[start > end ? time < end || time >= start : time >= start && time < end];
}

static const struct period *period_at(time_t time)
{
    static const struct period utc = {.name = "UTC"};
    const struct zone *zone = local.zone;
    if (!zone)
        return &utc;
    if (time >= zone->yearly[0].start)
        return yearly_period(zone, time);
    size_t low = 0;
    for (size_t high = local.history_size; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (zone->history[middle].start <= time)
            low = middle;
        else
            high = middle;
    }
    return &zone->history[low];
}

struct tm *localtime_r(const time_t *restrict time, struct tm *restrict out)
{
    const struct period *period = period_at(*time);
    time_t wall;
    if (__builtin_add_overflow(*time, period->offset, &wall) || !gmtime_r(&wall, out)) {
        errno = EOVERFLOW;
        return NULL;
    }
    out->tm_isdst = period->is_dst;
    out->tm_gmtoff = period->offset;
    out->tm_zone = period->name;
    return out;
}

struct tm *localtime(const time_t *time)
{
    static struct tm out;
    return localtime_r(time, &out);
}

/* The offset to use when the caller says that it is DST and it is not, or the other way round: that of the
 * nearest period of the kind asked for, within about seven years. */
static int32_t offset_of_kind(time_t time, bool is_dst)
{
    enum { STEP = 601200, FARTHEST = 229222800 }; /* no period has been shorter than a step */
    for (int distance = STEP; distance < FARTHEST; distance += STEP)
        for (int sign = -1; sign <= 1; sign += 2) {
            const struct period *near = period_at(time + (time_t)sign * distance);
            if (near->is_dst == is_dst)
                return near->offset;
        }
    return period_at(time)->offset + (is_dst ? HOUR : -HOUR);
}

/* The offset by which to read a clock that shows `wall`. `is_dst` is negative if the caller does not know. */
static int32_t offset_of_reading(time_t wall, int is_dst)
{
    const struct period *first = period_at(wall - local.last_offset);
    const struct period *second = period_at(wall - first->offset);
    const struct period *third = period_at(wall - second->offset);
    if (third->offset == second->offset)
        return is_dst < 0 || third->is_dst == (is_dst > 0) ? third->offset
                                                           : offset_of_kind(wall - third->offset, is_dst > 0);
    /* The clocks skipped this reading, between those two periods. */
    if (second->is_dst != third->is_dst)
        return (second->is_dst == (is_dst > 0) ? second : third)->offset;
    return (second->offset == local.last_offset ? second : third)->offset;
}

time_t mktime(struct tm *date)
{
    struct tm copy = *date;
    copy.tm_wday = -1;
    time_t wall = timegm(&copy);
    if (copy.tm_wday < 0)
        return -1;
    if (local.zone)
        local.last_offset = offset_of_reading(wall, date->tm_isdst);
    time_t time = local.zone ? wall - local.last_offset : wall;
    return localtime_r(&time, date) ? time : -1;
}
