/* The repr that stands in for a program's value when that cannot cross the sandbox.
 *
 * The value may be huge, very deep, or the same list a billion times over. So Python's own containers are
 * written piece by piece, and the writing stops as soon as there is enough. */
#include "guest.h"

enum { DEEPEST = 100 };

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
static bool put_items(PyObject **text, const struct open_container *container)
{
    bool is_dict = PyDict_CheckExact(container->value);
    PyObject *source =
        is_dict ? PyObject_CallMethod(container->value, "items", NULL) : Py_NewRef(container->value);
    PyObject *items = source ? PyObject_GetIter(source) : NULL;
    bool goes_on = items != NULL;
    for (bool is_first = true; goes_on; is_first = false) {
        PyObject *item = PyIter_Next(items);
        if (!item)
            break;
        goes_on =
            (is_first || put_ascii(text, ", ")) &&
            put_value(text, is_dict ? PyTuple_GET_ITEM(item, 0) : item, container) &&
            (!is_dict || (put_ascii(text, ": ") && put_value(text, PyTuple_GET_ITEM(item, 1), container)));
        Py_DECREF(item);
    }
    Py_XDECREF(items);
    Py_XDECREF(source);
    if (PyErr_Occurred())
        Py_CLEAR(*text);
    return goes_on && *text;
}

static bool put_container(PyObject **text, const struct open_container *container)
{
    PyObject *value = container->value;
    bool is_tuple = PyTuple_CheckExact(value);
    bool is_cut = container->depth == DEEPEST;
    for (const struct open_container *outer = container->outer; outer; outer = outer->outer)
        is_cut |= outer->value == value;
    return put_ascii(text, PyList_CheckExact(value) ? "["
                           : is_tuple               ? "("
                                                    : "{") &&
           (is_cut ? put_ascii(text, "...") : put_items(text, container)) &&
           (is_cut || !is_tuple || PyTuple_GET_SIZE(value) > 1 || put_ascii(text, ",")) &&
           put_ascii(text, PyList_CheckExact(value) ? "]"
                           : is_tuple               ? ")"
                                                    : "}");
}

static bool has_items(PyObject *value)
{
    return (PyList_CheckExact(value) || PyTuple_CheckExact(value) || PyDict_CheckExact(value) ||
            PyAnySet_CheckExact(value)) &&
           PyObject_Length(value) > 0;
}

static bool put_value(PyObject **text, PyObject *value, const struct open_container *outer)
{
    const struct open_container container = {outer, value, outer ? outer->depth + 1 : 0};
    if (!has_items(value))
        return put(text, own_repr(value));
    if (!PyFrozenSet_CheckExact(value))
        return put_container(text, &container);
    return put_ascii(text, "frozenset") && put_ascii(text, "(") && put_container(text, &container) &&
           put_ascii(text, ")");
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
