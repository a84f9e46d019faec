/* What stands on the wire for the values that the encoder does not walk itself. */
#include "internal.h"

typedef PyObject *(*converter)(struct library *library, PyObject *value);

static PyObject *from_datetime(struct library *library, PyObject *value)
{
    return codec_time_content(library, LIB_DATETIME, value);
}

static PyObject *from_time(struct library *library, PyObject *value)
{
    return codec_time_content(library, LIB_TIME, value);
}

static PyObject *from_date(struct library *library, PyObject *value)
{
    return PyObject_CallMethod(library->objects[LIB_DATE], "isoformat", "(O)", value);
}

static PyObject *from_decimal(struct library *library, PyObject *value)
{
    return PyObject_CallMethod(library->objects[LIB_DECIMAL], "__str__", "(O)", value);
}

static PyObject *from_timedelta(struct library *Py_UNUSED(library), PyObject *value)
{
    static const char *const parts[] = {"days", "seconds", "microseconds"};
    PyObject *list = PyList_New(COUNT(parts));
    for (size_t i = 0; list && i < COUNT(parts); i++) {
        PyObject *part = PyObject_GetAttrString(value, parts[i]);
        if (!part || PyList_SetItem(list, (Py_ssize_t)i, part) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *from_enum(struct library *Py_UNUSED(library), PyObject *value)
{
    return PyObject_GetAttrString(value, "value");
}

static PyObject *from_namespace(struct library *Py_UNUSED(library), PyObject *value)
{
    return PyObject_GetAttrString(value, "__dict__");
}

static PyObject *from_model(struct library *Py_UNUSED(library), PyObject *value)
{
    return PyObject_CallMethod(value, "model_dump", NULL);
}

static PyObject *from_array(struct library *Py_UNUSED(library), PyObject *value)
{
    return PyObject_CallMethod(value, "tolist", NULL);
}

static PyObject *as_text(struct library *Py_UNUSED(library), PyObject *value)
{
    return PyObject_Str(value);
}

static PyObject *as_none(struct library *Py_UNUSED(library), PyObject *Py_UNUSED(value))
{
    Py_RETURN_NONE;
}

static PyObject *as_dict(struct library *Py_UNUSED(library), PyObject *value)
{
    return PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, value, NULL);
}

static int copy_field(PyObject *dict, PyObject *value, PyObject *field)
{
    PyObject *name = field ? PyObject_GetAttrString(field, "name") : NULL;
    PyObject *item = name ? PyObject_GetAttr(value, name) : NULL;
    int status = item ? PyDict_SetItem(dict, name, item) : -1;
    Py_XDECREF(item);
    Py_XDECREF(name);
    return status;
}

/* Takes `fields`, a tuple of things with a name. */
static PyObject *from_fields(PyObject *value, PyObject *fields)
{
    Py_ssize_t count = fields ? PyTuple_Size(fields) : -1;
    PyObject *dict = count < 0 ? NULL : PyDict_New();
    for (Py_ssize_t i = 0; dict && i < count; i++)
        if (copy_field(dict, value, PyTuple_GetItem(fields, i)) < 0)
            Py_CLEAR(dict);
    Py_XDECREF(fields);
    return dict;
}

static PyObject *from_dataclass(struct library *library, PyObject *value)
{
    return from_fields(value, codec_library_call(library, LIB_FIELDS, value));
}

static PyObject *from_attrs(struct library *Py_UNUSED(library), PyObject *value)
{
    return from_fields(value, PyObject_GetAttrString(value, "__attrs_attrs__"));
}

/* The first row that fits wins. A row with no converter is iterated. */
static const struct kind {
    enum library_name base; /* the value's class derives from this, */
    const char *attribute;  /* or, if this is set, has this attribute */
    converter convert;
    const char *tag;
} kinds[] = {
    {.base = LIB_NAT, .convert = as_none},
    {.base = LIB_DATETIME, .convert = from_datetime, .tag = "datetime"},
    {.base = LIB_DATE, .convert = from_date, .tag = "date"},
    {.base = LIB_TIME, .convert = from_time, .tag = "time"},
    {.base = LIB_TIMEDELTA, .convert = from_timedelta, .tag = "timedelta"},
    {.base = LIB_DECIMAL, .convert = from_decimal, .tag = "decimal"},
    {.base = LIB_ENUM, .convert = from_enum},
    {.base = LIB_MAPPING, .convert = as_dict},
    {.attribute = "__dataclass_fields__", .convert = from_dataclass},
    {.attribute = "model_dump", .convert = from_model},
    {.attribute = "__attrs_attrs__", .convert = from_attrs},
    {.base = LIB_SCALAR, .convert = codec_from_numpy},
    {.base = LIB_ARRAY, .convert = codec_from_numpy},
    {.base = LIB_SERIES, .convert = codec_from_series},
    {.base = LIB_FRAME, .convert = codec_from_frame},
    {.base = LIB_NA, .convert = as_none},
    {.base = LIB_PERIOD, .convert = as_text},
    {.base = LIB_INTERVAL, .convert = as_text},
    {.attribute = "tolist", .convert = from_array},
    {.base = LIB_UUID, .convert = as_text},
    {.base = LIB_PATH, .convert = as_text},
    {.base = LIB_NAMESPACE, .convert = from_namespace},
    {.base = LIB_VIEW},
    {.base = LIB_SEQUENCE},
};

int codec_plain(struct library *library, PyObject *value, struct plain *plain)
{
    *plain = (struct plain){0};
    for (const struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        int fits = kind->attribute ? PyObject_HasAttrString((PyObject *)Py_TYPE(value), kind->attribute)
                                   : codec_library_is(library, value, kind->base);
        if (fits < 0)
            return -1;
        if (fits) {
            PyObject *data = kind->convert ? kind->convert(library, value) : Py_NewRef(value);
            *plain = (struct plain){data, kind->tag, !kind->convert};
            return data ? 0 : -1;
        }
    }
    return 0;
}
