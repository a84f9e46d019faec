/* Where CPython and SQLite expect an operating system that the guest lacks: seeds, other threads and a heap.
 * The build redirects each `__wrap_` function's callers to it. */
#include "guest.h"

#include <errno.h>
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
void *__wrap_sbrk(intptr_t size);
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

/* The host can use a huge page only if all of it is there when it is first touched. So the memory grows to
 * the end of one, unless the limit is nearer, and malloc's next requests get the rest. */
void *__wrap_sbrk(intptr_t size)
{
    enum { WASM_PAGE = 1 << 16, PAGES_IN_HUGE = 32 };
    static size_t used, end; /* in pages */
    if (end != __builtin_wasm_memory_size(0))
        used = end = __builtin_wasm_memory_size(0);
    size_t start = used, needed = start + ((size_t)size + WASM_PAGE - 1) / WASM_PAGE;
    if (needed > end && __builtin_wasm_memory_grow(0, needed + -needed % PAGES_IN_HUGE - end) == SIZE_MAX &&
        __builtin_wasm_memory_grow(0, needed - end) == SIZE_MAX) {
        errno = ENOMEM;
        return (void *)-1; // NOLINT(performance-no-int-to-ptr)
    }
    used = needed;
    end = __builtin_wasm_memory_size(0);
    return (void *)(start * WASM_PAGE); // NOLINT(performance-no-int-to-ptr)
}

int platform_init(void)
{
    if (chdir("/workspace") < 0)
        return discard(PyErr_SetFromErrnoWithFilename(PyExc_OSError, "/workspace"));
    return builtins_init() < 0 ? -1 : database_init();
}
