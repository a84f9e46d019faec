/* The repr that stands in for a program's value when that cannot cross the sandbox.
 *
 * The value may be huge, very deep, or the same list a billion times over. So containers are
 * written piece by piece, and the writing stops as soon as there is enough. */
#include "guest.h"

enum { DEEPEST = 100, TRIAL_BYTES = 1 << 16 };

/* A container that is being written, inside those of `outer`. */
struct open_container {
    const struct open_container *outer;
    PyObject *value;
    unsigned depth;
};

/* Each of these returns whether to go on: false once `*text` is long enough, or is NULL after an exception.
 */
static bool put_value(PyObject **text, PyObject *value, const struct open_container *outer);

/* Takes `piece`, which may be NULL. */
static bool put(PyObject **text, PyObject *piece)
{
    PyUnicode_AppendAndDel(text, piece);
    return *text && PyUnicode_GET_LENGTH(*text) <= REPR_LONGEST;
}

static bool put_ascii(PyObject **text, const char *piece)
{
    return put(text, PyUnicode_FromString(piece));
}

static bool is_long_string(PyObject *value)
{
    return (PyUnicode_CheckExact(value) || PyBytes_CheckExact(value) || PyByteArray_CheckExact(value)) &&
           PyObject_Length(value) > REPR_LONGEST;
}

/* Python refuses to show an integer of many digits, and an object may hold more than it can show. */
static PyObject *own_repr(PyObject *value)
{
    PyObject *part = is_long_string(value) ? PySequence_GetSlice(value, 0, REPR_LONGEST) : Py_NewRef(value);
    PyObject *text = part ? PyObject_Repr(part) : NULL;
    Py_XDECREF(part);
    if (text || !repr_is_too_much())
        return text;
    PyErr_Clear();
    return PyBaseObject_Type.tp_repr(value);
}

/* An item's repr may change the container, so this iterates as Python would. */
static bool put_items(PyObject **text, PyObject *contents, const struct open_container *container)
{
    bool is_dict = PyDict_Check(contents);
    PyObject *items = is_dict ? PyDict_Type.tp_iter(contents) : PyObject_GetIter(contents);
    bool goes_on = items != NULL;
    for (bool is_first = true; goes_on; is_first = false) {
        PyObject *item = PyIter_Next(items);
        if (!item)
            break;
        PyObject *value = is_dict ? Py_XNewRef(PyDict_GetItem(contents, item)) : NULL;
        goes_on = (is_first || put_ascii(text, ", ")) && put_value(text, item, container) &&
                  (!value || (put_ascii(text, ": ") && put_value(text, value, container)));
        Py_XDECREF(value);
        Py_DECREF(item);
    }
    Py_XDECREF(items);
    if (PyErr_Occurred())
        Py_CLEAR(*text);
    return goes_on && *text;
}

static bool put_contents(PyObject **text, PyObject *contents, const struct open_container *container)
{
    bool is_tuple = PyTuple_Check(contents);
    bool has_braces = PyDict_Check(contents) || PyAnySet_Check(contents);
    bool is_cut = container->depth == DEEPEST;
    for (const struct open_container *outer = container->outer; outer; outer = outer->outer)
        is_cut |= outer->value == container->value;
    const char *opening = is_tuple ? "(" : "[";
    const char *closing = is_tuple ? ")" : "]";
    return put_ascii(text, has_braces ? "{" : opening) &&
           (is_cut ? put_ascii(text, "...") : put_items(text, contents, container)) &&
           (is_cut || !is_tuple || PyTuple_GET_SIZE(contents) > 1 || put_ascii(text, ",")) &&
           put_ascii(text, has_braces ? "}" : closing);
}

/* Whether it is large, deep or has a cycle, by a trial that stops early. */
static bool is_unwieldy(PyObject *value)
{
    struct codec_text trial = {.limit = Py_MIN(guest.message_limit, TRIAL_BYTES)};
    bool is_too_much = codec_encode(&trial, value, "value") < 0 && repr_is_too_much();
    codec_text_clear(&trial);
    PyErr_Clear();
    return is_too_much;
}

static bool has_fields(PyTypeObject *type)
{
    for (; type; type = type->tp_base)
        if (strcmp(_PyType_Name(type), "SimpleNamespace") == 0 ||
            (type->tp_dict && PyDict_GetItemString(type->tp_dict, "__dataclass_fields__")))
            return true;
    return false;
}

/* What to show in place of the repr of another kind of container, such as a Counter or a dataclass, since
 * that could take for ever. NULL if its own repr will do. */
static PyObject *unwieldy_contents(PyObject *value)
{
    bool is_sequence = PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_SEQUENCE) && !PyRange_Check(value);
    if (is_sequence || PyDict_Check(value) || PyAnySet_Check(value))
        return is_unwieldy(value) ? Py_NewRef(value) : NULL;
    if (!has_fields(Py_TYPE(value)) || !is_unwieldy(value))
        return NULL;
    PyObject *fields = PyObject_GenericGetDict(value, NULL);
    PyErr_Clear();
    return fields ? fields : PyList_New(0); /* it has slots */
}

static bool put_value(PyObject **text, PyObject *value, const struct open_container *outer)
{
    const struct open_container container = {outer, value, outer ? outer->depth + 1 : 0};
    bool is_builtin = PyList_CheckExact(value) || PyTuple_CheckExact(value) || PyDict_CheckExact(value) ||
                      PyAnySet_CheckExact(value);
    PyObject *contents = is_builtin ? Py_NewRef(value) : unwieldy_contents(value);
    bool goes_on = false;
    if (!contents)
        goes_on = put(text, own_repr(value));
    else if (PyObject_Length(contents) == 0)
        goes_on = put(text, is_builtin ? PyObject_Repr(value) : PyBaseObject_Type.tp_repr(value));
    else if (is_builtin && !PyFrozenSet_CheckExact(value))
        goes_on = put_contents(text, contents, &container);
    else
        goes_on = put_ascii(text, _PyType_Name(Py_TYPE(value))) && put_ascii(text, "(") &&
                  put_contents(text, contents, &container) && put_ascii(text, ")");
    Py_XDECREF(contents);
    return goes_on;
}

bool repr_is_too_much(void)
{
    return PyErr_ExceptionMatches(PyExc_ValueError) || PyErr_ExceptionMatches(PyExc_RecursionError) ||
           PyErr_ExceptionMatches(PyExc_MemoryError);
}

PyObject *repr_start(PyObject *value)
{
    PyObject *text = PyUnicode_New(0, 0);
    put_value(&text, value, NULL);
    return text;
}

PyObject *repr_cut(PyObject *text, Py_ssize_t longest)
{
    if (PyUnicode_GET_LENGTH(text) <= longest)
        return Py_NewRef(text);
    PyObject *start = PyUnicode_Substring(text, 0, longest - (Py_ssize_t)strlen("..."));
    if (start)
        put_ascii(&start, "...");
    return start;
}
