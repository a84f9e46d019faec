/* Where CPython and SQLite expect an operating system that the guest lacks: seeds, other threads, and a
 * process whose exit flushes its files. The build redirects each `__wrap_` function's callers to it. */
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

static PyCFunctionFastWithKeywords plain_open;

static void forget_closed_files(void)
{
    for (Py_ssize_t count = PyList_GET_SIZE(guest.files); count > 0; count--) {
        PyObject *file;
        if (PyWeakref_GetRef(PyList_GET_ITEM(guest.files, count - 1), &file) != 0) {
            Py_XDECREF(file);
            return;
        }
        PyList_SetSlice(guest.files, count - 1, count, NULL);
    }
}

static PyObject *remembering_open(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    PyObject *file = plain_open(module, args, count, names);
    PyObject *writable = file ? PyObject_CallMethod(file, "writable", NULL) : NULL;
    if (Py_IsTrue(writable)) {
        forget_closed_files();
        PyObject *reference = PyWeakref_NewRef(file, NULL);
        if (reference)
            PyList_Append(guest.files, reference);
        Py_XDECREF(reference);
    }
    Py_XDECREF(writable);
    if (PyErr_Occurred())
        Py_CLEAR(file);
    return file;
}

int platform_init(void)
{
    /* Changed in place, `open` is still the one built-in function under all its names. */
    PyMethodDef *open = ((PyCFunctionObject *)PyDict_GetItemString(PyEval_GetBuiltins(), "open"))->m_ml;
    plain_open = (PyCFunctionFastWithKeywords)(void (*)(void))open->ml_meth;
    open->ml_meth = _PyCFunction_CAST(remembering_open);
    return chdir("/workspace") == 0 ? 0
                                    : discard(PyErr_SetFromErrnoWithFilename(PyExc_OSError, "/workspace"));
}
