/* Keeps Python's garbage collector out of a large decode. Before Python 3.12 it starts after every 700 new
 * containers, and walks those made so far again and again, although none of them can be garbage.
 *
 * Python code can run during a decode, to import a module or load a time zone, and then so can other threads.
 * If we disabled the collector, a gc.disable() of theirs would leave no trace, and we would undo it. So we
 * raise the first threshold to a number of our own, and put the old one back only if ours is still there.
 *
 * A pause ends with the decode that began it, even if another has started since. Decodes that keep
 * overlapping could otherwise stop the collector for good. */
#include "native.h"

enum {
    LARGE_TEXT = 4096, /* less than this holds too few containers to matter */
    OUT_OF_REACH = INT_MAX - 1,
};

static PyObject *gc_module;
static long usual_threshold;

int collector_init(void)
{
    gc_module = PyImport_ImportModule("gc");
    return gc_module ? 0 : -1;
}

/* These two clear their errors: a decode is right with or without a pause. */

static long get_threshold(void)
{
    PyObject *all = PyObject_CallMethod(gc_module, "get_threshold", NULL);
    PyObject *first = all ? PyTuple_GetItem(all, 0) : NULL;
    long threshold = first ? PyLong_AsLong(first) : -1;
    Py_XDECREF(all);
    PyErr_Clear();
    return threshold;
}

static void set_threshold(long threshold)
{
    Py_XDECREF(PyObject_CallMethod(gc_module, "set_threshold", "l", threshold));
    PyErr_Clear();
}

bool collector_pause(size_t text_size)
{
    long threshold = text_size < LARGE_TEXT ? -1 : get_threshold();
    if (threshold <= 0 || threshold == OUT_OF_REACH)
        return false;
    usual_threshold = threshold;
    set_threshold(OUT_OF_REACH);
    return true;
}

void collector_resume(bool paused)
{
    if (!paused)
        return;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (get_threshold() == OUT_OF_REACH)
        set_threshold(usual_threshold);
    PyErr_Restore(type, error, traceback);
}

PyObject *resume_collector(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    collector_resume(usual_threshold > 0);
    Py_RETURN_NONE;
}
