/* `os._exit`. A session has to outlast it, so it unwinds the program as a final tool does. Until that is
 * over, descriptors.c drops what is written. */
#include "guest.h"

/* From deps/patches/cpython/skip-handlers.patch. */
extern int (*_PyEval_SkipsHandlers)(PyCodeObject *); // NOLINT

static int exit_status;

static int is_any_code(PyCodeObject *Py_UNUSED(code))
{
    return true;
}

PyObject *exiting_begin(int status)
{
    if (guest.ending)
        return ending_begin();
    guest.is_exiting = true;
    exit_status = status & 0xff; /* all that Linux keeps */
    ending_begin();
    if (!guest.turn) /* no later turn needs the library in order */
        _PyEval_SkipsHandlers = is_any_code;
    return NULL;
}

/* The exception has no traceback, so a replay calls `os._exit` again instead of raising it in that place. */
PyObject *exiting_finish(void)
{
    if (guest.turn && discard(call_python("turn", "drop_unfinished_work", "()")) < 0)
        PyErr_Clear();
    guest.is_exiting = false;
    ending_clear();
    PyObject *exit = PyObject_CallFunction(PyExc_SystemExit, "i", exit_status);
    return exit ? exit : PyErr_GetRaisedException();
}
