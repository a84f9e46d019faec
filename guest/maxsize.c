/* The 64-bit `sys.maxsize` that a turn may ask for. Libraries take that number for a real size, or tell the
 * platform by it, so only the program may see it. The name is therefore taken out of `sys`, whose
 * `__getattr__` then answers according to who asks. */
#include "guest.h"

#include <pycore_frame.h>
#include <pycore_pystate.h>

static PyObject *narrow, *wide;

static PyObject *list_names(PyObject *sys, PyObject *Py_UNUSED(ignored))
{
    PyObject *names = PyDict_Keys(PyModule_GetDict(sys));
    PyObject *name = names ? PyUnicode_FromString("maxsize") : NULL;
    if (!name || PyList_Append(names, name) < 0)
        Py_CLEAR(names);
    Py_XDECREF(name);
    return names;
}

/* For `from sys import *`. */
static PyObject *list_public_names(PyObject *sys)
{
    PyObject *names = list_names(sys, NULL);
    for (Py_ssize_t i = names ? PyList_GET_SIZE(names) : 0; names && i-- > 0;) {
        PyObject *name = PyList_GET_ITEM(names, i);
        if ((!PyUnicode_Check(name) || PyUnicode_READ_CHAR(name, 0) == '_') &&
            PySequence_DelItem(names, i) < 0)
            Py_CLEAR(names);
    }
    return names;
}

static PyObject *get_attribute(PyObject *sys, PyObject *name)
{
    if (PyUnicode_Check(name) && PyUnicode_EqualToUTF8(name, "maxsize")) {
        _PyInterpreterFrame *frame = _PyThreadState_GetFrame(_PyThreadState_GET());
        return Py_NewRef(frame && is_program(_PyFrame_GetCode(frame)) ? wide : narrow);
    }
    if (PyUnicode_Check(name) && PyUnicode_EqualToUTF8(name, "__all__"))
        return list_public_names(sys);
    return PyErr_Format(PyExc_AttributeError, "module 'sys' has no attribute %R", name);
}

static int widen(void)
{
    static PyMethodDef hooks[] = {
        {"__getattr__", get_attribute, METH_O, NULL},
        {"__dir__", list_names, METH_NOARGS, NULL},
        {0},
    };
    Py_XSETREF(narrow, PyLong_FromSsize_t(PY_SSIZE_T_MAX));
    Py_XSETREF(wide, PyLong_FromLongLong(INT64_MAX));
    PyObject *sys = narrow && wide ? PyImport_ImportModule("sys") : NULL;
    int status = sys && PyModule_AddFunctions(sys, hooks) == 0 ? PySys_SetObject("maxsize", NULL) : -1;
    Py_XDECREF(sys);
    return status;
}

static int restore(void)
{
    bool failed = PySys_SetObject("maxsize", narrow) < 0 || PySys_SetObject("__getattr__", NULL) < 0 ||
                  PySys_SetObject("__dir__", NULL) < 0;
    return failed ? -1 : 0;
}

int maxsize_choose(bool is_wide)
{
    if (!is_wide && !guest.is_wide)
        return 0;
    if ((is_wide ? widen() : restore()) < 0)
        return -1;
    guest.is_wide = is_wide;
    return 0;
}
