/* The commonest kind of run, with no Python on the way to it: two threads scale only if each holds the GIL
 * for a small part of a run. */
#include "native.h"

enum { SMALL_KEY = 512 };

static int put_name(struct codec_text *key, PyObject *name)
{
    Py_ssize_t size = 0;
    if (!PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "a tool's name must be a str, not %R", (PyObject *)Py_TYPE(name));
        return -1;
    }
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (!text || codec_append(key, (const char *)&size, sizeof size) < 0)
        return -1;
    return codec_append(key, text, (size_t)size);
}

/* Puts the names in the key, and returns the values. */
static PyObject *named_tools(struct codec_text *key, PyObject *dict)
{
    PyObject *given = PyTuple_New(PyDict_Size(dict));
    PyObject *name, *tool;
    for (Py_ssize_t at = 0, i = 0; given && PyDict_Next(dict, &at, &name, &tool); i++)
        if (put_name(key, name) < 0 || PyTuple_SetItem(given, i, Py_NewRef(tool)) < 0)
            Py_CLEAR(given);
    return given;
}

/* Returns a key of the tools' names and identities, and sets `*given` to the tools themselves. */
static PyObject *key_of(PyObject *tools, PyObject **given)
{
    char storage[SMALL_KEY];
    struct codec_text key = {.data = storage, .size = 1, .capacity = sizeof storage, .limit = PY_SSIZE_T_MAX};
    storage[0] = PyDict_CheckExact(tools) ? 'd' : 'l';
    *given = PyDict_CheckExact(tools) ? named_tools(&key, tools) : PyList_AsTuple(tools);
    for (Py_ssize_t i = 0; *given && i < PyTuple_Size(*given); i++) {
        uintptr_t address = (uintptr_t)PyTuple_GetItem(*given, i);
        if (codec_append(&key, (const char *)&address, sizeof address) < 0)
            Py_CLEAR(*given);
    }
    PyObject *bytes = *given ? PyBytes_FromStringAndSize(key.data, (Py_ssize_t)key.size) : NULL;
    codec_text_clear(&key);
    return bytes;
}

PyObject *identify_tools(PyObject *Py_UNUSED(module), PyObject *tools)
{
    PyObject *given = NULL;
    PyObject *key = key_of(tools, &given);
    return Py_BuildValue("NN", key, given);
}

/* What a plain run needs beside its arguments. It owns these. */
struct plain {
    PyObject *declared, *functions, *limits;
};

/* These return false if the run is not plain, perhaps with an exception set. */

static bool read_tools(struct plain *plain, PyObject *tools, PyObject *known)
{
    PyObject *key =
        PyDict_CheckExact(tools) || PyList_CheckExact(tools) ? key_of(tools, &plain->functions) : NULL;
    PyObject *entry = key ? PyDict_GetItem(known, key) : NULL;
    plain->declared = entry ? PySequence_GetItem(entry, 0) : NULL;
    Py_XDECREF(key);
    return plain->declared;
}

static bool read_option(struct plain *plain, struct arguments *given, PyObject *name, PyObject *value,
                        PyObject *known)
{
    if (PyUnicode_CompareWithASCIIString(name, "inputs") == 0) {
        given->inputs = value;
        return value == Py_None || PyDict_CheckExact(value);
    }
    if (PyUnicode_CompareWithASCIIString(name, "tools") == 0)
        return value == Py_None || read_tools(plain, value, known);
    if (PyUnicode_CompareWithASCIIString(name, "limits") != 0)
        return false;
    plain->limits = value == Py_None ? Py_NewRef(value) : PyObject_GetAttrString(value, "_packed");
    return plain->limits;
}

static PyObject *begin(struct plain *plain, struct arguments *given, double patience)
{
    given->tools = plain->declared ?: Py_None;
    given->limits = plain->limits ?: Py_None;
    plain->functions = plain->functions ?: PyTuple_New(0);
    isolet_event first;
    struct run *run = plain->functions ? run_open(given, patience, &first) : NULL;
    PyObject *event = run ? run_go_on(run, plain->functions, patience, &first) : NULL;
    PyObject *begun = event ? PyTuple_Pack(3, run, plain->functions, event) : NULL;
    Py_XDECREF(event);
    Py_XDECREF((PyObject *)run);
    return begun;
}

PyObject *run_plainly(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    enum { ENGINE, SOURCE, OPTIONS, KNOWN, PATIENCE, ARGUMENT_COUNT };
    if (count != ARGUMENT_COUNT || !PyFloat_Check(args[PATIENCE]))
        return PyErr_Format(PyExc_TypeError, "run_plainly got the wrong arguments");
    /* False serves as the flags 0. */
    struct arguments given = {args[ENGINE], Py_False, args[SOURCE], Py_None, Py_None, Py_False,
                              Py_None,      Py_None,  Py_None,      Py_None, Py_None};
    struct plain plain = {0};
    PyObject *name, *value;
    bool is_plain = PyUnicode_CheckExact(args[SOURCE]);
    for (Py_ssize_t at = 0; is_plain && PyDict_Next(args[OPTIONS], &at, &name, &value);)
        is_plain = read_option(&plain, &given, name, value, args[KNOWN]);
    PyErr_Clear(); /* the general way will say what is wrong */
    PyObject *begun = is_plain ? begin(&plain, &given, PyFloat_AsDouble(args[PATIENCE])) : Py_NewRef(Py_None);
    Py_XDECREF(plain.declared);
    Py_XDECREF(plain.functions);
    Py_XDECREF(plain.limits);
    return begun;
}
