/* Ends a turn from inside a call to a final tool. The library's handlers still run, so that it stays usable
 * in later turns; the program's do not. */
#include "guest.h"

#include <pycore_frame.h>
#include <pycore_pystate.h>

/* From deps/patches/cpython/skip-handlers.patch. */
extern int (*_PyEval_SkipsHandlers)(PyCodeObject *); // NOLINT

static bool starts_with(PyObject *text, const char *start)
{
    return PyUnicode_KIND(text) == PyUnicode_1BYTE_KIND &&
           strncmp(PyUnicode_DATA(text), start, strlen(start)) == 0;
}

static int is_program(PyCodeObject *code)
{
    return !starts_with(code->co_filename, "/usr/local/lib/") && !starts_with(code->co_filename, "<frozen ");
}

/* A library may swallow the exception, so it is raised again wherever the program is found running. */
static int keep_ending(void *Py_UNUSED(ignored))
{
    if (!guest.ending)
        return 0;
    Py_AddPendingCall(keep_ending, NULL);
    _PyInterpreterFrame *frame = _PyThreadState_GetFrame(_PyThreadState_GET());
    if (!frame || !is_program(_PyFrame_GetCode(frame)))
        return 0;
    PyErr_SetNone(guest.finished);
    return -1;
}

PyObject *ending_begin(void)
{
    if (!guest.ending) {
        guest.ending = true;
        _PyEval_SkipsHandlers = is_program;
        Py_AddPendingCall(keep_ending, NULL);
    }
    PyErr_SetNone(guest.finished);
    return NULL;
}

void ending_clear(void)
{
    guest.ending = false;
    _PyEval_SkipsHandlers = NULL;
    Py_MakePendingCalls();
    /* An `except` block that was left this way never gave up its exception. */
    PyErr_SetHandledException(NULL);
}
