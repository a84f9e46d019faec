/* Built-in functions that must do more than they do on plain WASI. Changed in place, each is still the one
 * built-in function under all its names. */
#include "guest.h"

#include <pycore_import.h>
#include <pycore_interp.h>
#include <pycore_pystate.h>

enum { USUAL_DEPTH = 1000, LINUX_C_DEPTH = 10000 };

static PyCFunction original_open, original_input, original_strftime, original_mktime, original_exit,
    original_set_depth;
static PyObject *time_module, *standard_input, *standard_output;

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

/* No process exits to flush what the program left open. */
static PyObject *remembering_open(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    PyObject *file = ((PyCFunctionFastWithKeywords)(void (*)(void))original_open)(module, args, count, names);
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

PyObject *plain_strftime(PyObject *Py_UNUSED(module), PyObject *args)
{
    return original_strftime(time_module, args);
}

/* libc's answer to a directive that it does not know is no text at all. It takes %Z and %s from the zone that
 * a time carries, which a plain tuple does not. */
static PyObject *gnu_strftime(PyObject *module, PyObject *args)
{
    PyObject *layout = PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : NULL;
    Py_ssize_t length = layout && PyUnicode_Check(layout) ? PyUnicode_GET_LENGTH(layout) : 0;
    const char *known =
        locale_names_dates() ? "CdDeFgGHIjmMnRStTuUVwWyYz%" : "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYz%";
    bool is_now = PyTuple_GET_SIZE(args) == 1;
    for (Py_ssize_t i = 0; i < length; i++) {
        if (PyUnicode_READ_CHAR(layout, i) != '%')
            continue;
        Py_UCS4 letter = PyUnicode_READ_CHAR(layout, ++i); /* past the end, the NUL */
        if (is_now && (letter == 'Z' || letter == 's'))
            continue;
        if (!letter || letter > 'z' || !strchr(known, (int)letter))
            return call_python("dates", "strftime", "O", args);
    }
    return original_strftime(module, args);
}

/* POSIX has `mktime` call `tzset`. */
static PyObject *following_mktime(PyObject *module, PyObject *when)
{
    return zone_follow_setting() < 0 ? NULL : original_mktime(module, when);
}

/* Without a prompt, all that the original would add is to ask the host whether the input is a terminal. */
static PyObject *read_line(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    PyObject *sys = _PyInterpreterState_GET()->sysdict;
    if (count || PyDict_GetItem(sys, &_Py_ID(stdin)) != standard_input ||
        PyDict_GetItem(sys, &_Py_ID(stdout)) != standard_output)
        return ((PyCFunctionFast)(void (*)(void))original_input)(module, args, count);
    return PySys_Audit("builtins.input", "O", Py_None) < 0 ? NULL : PyFile_GetLine(standard_input, -1);
}

/* The original reports the end of the input, but not why there is none. */
static PyObject *explaining_input(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    PyObject *line = read_line(module, args, count);
    if (!line && !guest.has_input && PyErr_ExceptionMatches(PyExc_EOFError) &&
        PySys_GetObject("stdin") == PySys_GetObject("__stdin__"))
        PyErr_SetString(PyExc_EOFError,
                        "input() has nothing to read: nobody types into this sandbox, and `stdin=` is empty. "
                        "Use the tools that the host provides, or `inputs`.");
    return line;
}

/* The original would end the guest. Here it only complains of wrong arguments. */
static PyObject *unwinding_exit(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    bool is_named =
        names && PyTuple_GET_SIZE(names) == 1 && PyUnicode_EqualToUTF8(PyTuple_GET_ITEM(names, 0), "status");
    if (names && PyTuple_GET_SIZE(names) ? count || !is_named : count != 1)
        return ((PyCFunctionFastWithKeywords)(void (*)(void))original_exit)(module, args, count, names);
    int status = PyLong_AsInt(args[0]);
    return PyErr_Occurred() ? NULL : exiting_begin(status);
}

/* A program that asks for deep recursion may go as deep through C as it could on Linux. */
static PyObject *deeper_set_depth(PyObject *module, PyObject *depth)
{
    static bool is_deep;
    PyObject *result = original_set_depth(module, depth);
    if (!is_deep && Py_GetRecursionLimit() > USUAL_DEPTH) {
        is_deep = true;
        _PyThreadState_GET()->c_recursion_remaining += LINUX_C_DEPTH - Py_C_RECURSION_LIMIT;
    }
    return result;
}

int builtins_init(void)
{
    const struct {
        const char *module, *name;
        PyCFunction *original, changed;
    } changes[] = {
        {"builtins", "open", &original_open, _PyCFunction_CAST(remembering_open)},
        {"builtins", "input", &original_input, _PyCFunction_CAST(explaining_input)},
        {"time", "strftime", &original_strftime, gnu_strftime},
        {"time", "mktime", &original_mktime, following_mktime},
        {"posix", "_exit", &original_exit, _PyCFunction_CAST(unwinding_exit)},
        {"sys", "setrecursionlimit", &original_set_depth, deeper_set_depth},
    };
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        PyObject *function = _PyImport_GetModuleAttrString(changes[i].module, changes[i].name);
        if (!function)
            return -1;
        PyMethodDef *definition = ((PyCFunctionObject *)function)->m_ml;
        *changes[i].original = definition->ml_meth;
        definition->ml_meth = changes[i].changed;
        Py_DECREF(function);
    }
    standard_input = Py_NewRef(PySys_GetObject("stdin"));
    standard_output = Py_NewRef(PySys_GetObject("stdout"));
    time_module = PyImport_ImportModule("time");
    return time_module ? 0 : -1;
}
