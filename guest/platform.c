/* Where CPython and SQLite expect an operating system that the guest lacks: seeds and other threads.
 * The build redirects each `__wrap_` function's callers to it. */
#include "guest.h"

#include <pycore_lock.h>
#include <sqlite3.h>
#include <unistd.h>

SPINE(seed) int32_t spine_seed(uint8_t out[static SEED_SIZE]);

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern unsigned int _PyRandom_Epoch; /* from deps/patches/cpython/random-epoch.patch */
int __wrap__PyOS_URandomNonblock(void *key, Py_ssize_t size);
PyLockStatus __wrap__PyMutex_LockTimed(PyMutex *mutex, PyTime_t timeout, _PyLockFlags flags);
PyLockStatus __real__PyMutex_LockTimed(PyMutex *mutex, PyTime_t timeout, _PyLockFlags flags);
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left);
int __real_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

void platform_begin_turn(void)
{
    _PyRandom_Epoch++;
    guest.seeds_drawn = 0;
    if (guest.turn > 1)
        sqlite3_randomness(0, NULL);
}

/* Only `random` asks this, for a generator's key: the turn's seed, and a count that tells generators apart.
 */
int __wrap__PyOS_URandomNonblock(void *key, Py_ssize_t size)
{
    uint8_t seed[SEED_SIZE + sizeof guest.seeds_drawn];
    spine_seed(seed);
    memcpy(seed + SEED_SIZE, &guest.seeds_drawn, sizeof guest.seeds_drawn);
    guest.seeds_drawn++;
    memset(key, 0, (size_t)size);
    memcpy(key, seed, Py_MIN((size_t)size, sizeof seed));
    return 0;
}

/* A Python lock that is held can be freed only by a thread that has not run yet. */
PyLockStatus __wrap__PyMutex_LockTimed(PyMutex *mutex, PyTime_t timeout, _PyLockFlags flags)
{
    if (!(flags & _PY_LOCK_HANDLE_SIGNALS) || timeout == 0)
        return __real__PyMutex_LockTimed(mutex, timeout, flags);
    while (__real__PyMutex_LockTimed(mutex, 0, flags) != PY_LOCK_ACQUIRED) {
        PyObject *progress =
            call_python("threads", "unblock", "(d)", timeout < 0 ? -1 : PyTime_AsSecondsDouble(timeout));
        bool timed_out = Py_IsFalse(progress);
        if (discard(progress) < 0)
            return PY_LOCK_INTR;
        if (timed_out)
            return PY_LOCK_FAILURE;
    }
    return PY_LOCK_ACQUIRED;
}

/* WASI has no way to say that a replay ends the turn at this sleep. */
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
    int status = __real_clock_nanosleep(clock, flags, time, left);
    ending_begin_if_cut();
    return status;
}

int platform_init(void)
{
    if (chdir("/workspace") < 0)
        return discard(PyErr_SetFromErrnoWithFilename(PyExc_OSError, "/workspace"));
    return builtins_init() < 0 ? -1 : database_init();
}
