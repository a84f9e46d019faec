/* Tells one collection of tools from another, quickly enough to do it for every run. */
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

PyObject *identify_tools(PyObject *Py_UNUSED(module), PyObject *tools)
{
    char storage[SMALL_KEY] = {PyDict_CheckExact(tools) ? 'd' : 'l'};
    struct codec_text key = {.data = storage, .size = 1, .capacity = sizeof storage, .limit = PY_SSIZE_T_MAX};
    PyObject *given = PyDict_CheckExact(tools) ? named_tools(&key, tools) : PyList_AsTuple(tools);
    for (Py_ssize_t i = 0; given && i < PyTuple_Size(given); i++) {
        uintptr_t address = (uintptr_t)PyTuple_GetItem(given, i);
        if (codec_append(&key, (const char *)&address, sizeof address) < 0)
            Py_CLEAR(given);
    }
    PyObject *bytes = given ? PyBytes_FromStringAndSize(key.data, (Py_ssize_t)key.size) : NULL;
    PyObject *pair = bytes ? PyTuple_Pack(2, bytes, given) : NULL;
    Py_XDECREF(bytes);
    Py_XDECREF(given);
    codec_text_clear(&key);
    return pair;
}
