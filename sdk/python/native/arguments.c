/* Python arguments as the library's structs. The library reads them while other threads run Python, so
 * they point only into objects that cannot change. */
#include "native.h"

#include <stddef.h>

/* Takes `object`, and lends it back. */
static PyObject *keep(PyObject **kept, PyObject *object)
{
    if (!object)
        return NULL;
    if (!*kept)
        *kept = PyList_New(0);
    int status = *kept ? PyList_Append(*kept, object) : -1;
    Py_DECREF(object);
    return status < 0 ? NULL : object;
}

static void *keep_array(PyObject **kept, Py_ssize_t count, size_t size)
{
    PyObject *memory = keep(kept, PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)size));
    return memory ? PyByteArray_AsString(memory) : NULL;
}

static int wrong_type(const char *what, const char *wanted, PyObject *object)
{
    PyErr_Format(PyExc_TypeError, "%s must be %s, not %R", what, wanted, Py_TYPE(object));
    return -1;
}

int bytes_from(PyObject *object, const char *what, PyObject **kept, isolet_bytes *out)
{
    if (PyUnicode_Check(object)) {
        Py_ssize_t size;
        out->data = PyUnicode_AsUTF8AndSize(object, &size);
        if (out->data) {
            out->size = (size_t)size;
            return 0;
        }
        PyErr_Clear();
        object = keep(kept, PyUnicode_AsEncodedString(object, "utf-8", "surrogatepass"));
    } else if (PyByteArray_Check(object) || PyMemoryView_Check(object)) {
        object = keep(kept, PyBytes_FromObject(object));
    } else if (!PyBytes_Check(object)) {
        return wrong_type(what, "str or bytes", object);
    }
    if (!object)
        return -1;
    *out = (isolet_bytes){PyBytes_AsString(object), (size_t)PyBytes_Size(object)};
    return 0;
}

static const char *string_from(PyObject *object, PyObject **kept)
{
    PyObject *bytes;
    return PyUnicode_FSConverter(object, &bytes) && keep(kept, bytes) ? PyBytes_AsString(bytes) : NULL;
}

int files_from(PyObject *mapping, PyObject **kept, const isolet_file **files, size_t *count)
{
    if (mapping == Py_None)
        return 0;
    if (!PyObject_HasAttrString(mapping, "items"))
        return wrong_type("files", "a mapping of paths to bytes", mapping);
    PyObject *items = keep(kept, PyMapping_Items(mapping));
    isolet_file *array = items ? keep_array(kept, PyList_Size(items), sizeof *array) : NULL;
    if (!array)
        return -1;
    for (Py_ssize_t i = 0; i < PyList_Size(items); i++) {
        PyObject *path, *content;
        if (!PyArg_UnpackTuple(PyList_GetItem(items, i), "files", 2, 2, &path, &content))
            return -1;
        array[i].path = string_from(path, kept);
        if (!array[i].path || bytes_from(content, "a file's content", kept, &array[i].content) < 0)
            return -1;
    }
    *files = array;
    *count = (size_t)PyList_Size(items);
    return 0;
}

int strings_from(PyObject *sequence, const char *what, PyObject **kept, const char *const **strings,
                 size_t *count)
{
    if (sequence == Py_None)
        return 0;
    if (PyUnicode_Check(sequence) || !PySequence_Check(sequence))
        return wrong_type(what, "a list of str", sequence);
    PyObject *items = keep(kept, PySequence_Tuple(sequence));
    const char **array = items ? (const char **)keep_array(kept, PyTuple_Size(items), sizeof *array) : NULL;
    if (!array)
        return -1;
    for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++) {
        array[i] = string_from(PyTuple_GetItem(items, i), kept);
        if (!array[i])
            return -1;
    }
    *strings = array;
    *count = (size_t)PyTuple_Size(items);
    return 0;
}

/* ---- Limits ---- */

#define LIMIT(name)                                                                                          \
    {#name, offsetof(isolet_limits, name), _Generic((isolet_limits){0}.name, double: true, default: false)}

static const struct limit {
    const char *name;
    size_t offset;
    bool is_time;
} limit_fields[] = {LIMIT(cpu),   LIMIT(wall),  LIMIT(memory),  LIMIT(output), LIMIT(message),
                    LIMIT(files), LIMIT(calls), LIMIT(journal), LIMIT(replay)};

static int pack_limit(const struct limit *field, PyObject *value, isolet_limits *limits)
{
    double number = PyFloat_AsDouble(value);
    if (PyErr_Occurred() || !(field->is_time ? number > 0 : number >= 0)) {
        PyObject *type = PyErr_Occurred() ? PyExc_TypeError : PyExc_ValueError;
        PyErr_Clear();
        PyErr_Format(type, "the %s limit must be a number %s, not %R", field->name,
                     field->is_time ? "above 0" : "from 0 up", value);
        return -1;
    }
    uint64_t amount = (uint64_t)(number < 0x1p62 ? number : 0x1p62);
    memcpy((char *)limits + field->offset, field->is_time ? (void *)&number : (void *)&amount, sizeof amount);
    return 0;
}

PyObject *pack_limits(PyObject *Py_UNUSED(module), PyObject *limits)
{
    isolet_limits packed = ISOLET_LIMITS_INIT;
    for (size_t i = 0; limits != Py_None && i < COUNT(limit_fields); i++) {
        PyObject *value = PyObject_GetAttrString(limits, limit_fields[i].name);
        int status = value ? pack_limit(&limit_fields[i], value, &packed) : -1;
        Py_XDECREF(value);
        if (status < 0)
            return NULL;
    }
    return PyBytes_FromStringAndSize((const char *)&packed, sizeof packed);
}

int limits_from(PyObject *packed, isolet_limits *limits)
{
    *limits = (isolet_limits)ISOLET_LIMITS_INIT;
    if (packed == Py_None)
        return 0;
    if (!PyBytes_Check(packed) || PyBytes_Size(packed) != sizeof *limits)
        return wrong_type("limits", "packed", packed);
    memcpy(limits, PyBytes_AsString(packed), sizeof *limits);
    return 0;
}
