/* NumPy's and pandas's objects as plain data, through their Python methods. */
#include "internal.h"

/* Takes `object`, which may be NULL, and returns its truth. */
static int truth_of(PyObject *object)
{
    int truth = object ? PyObject_IsTrue(object) : -1;
    Py_XDECREF(object);
    return truth;
}

/* `owner.first.second` */
static PyObject *attribute_of(PyObject *owner, const char *first, const char *second)
{
    PyObject *middle = PyObject_GetAttrString(owner, first);
    PyObject *attribute = middle ? PyObject_GetAttrString(middle, second) : NULL;
    Py_XDECREF(middle);
    return attribute;
}

/* An index of integers with no name only numbers the rows, also after some were dropped or sorted. */
static int has_labels(PyObject *table)
{
    PyObject *name = attribute_of(table, "index", "name");
    PyObject *type = name ? attribute_of(table, "index", "inferred_type") : NULL;
    int labelled = type ? name != Py_None || PyUnicode_CompareWithASCIIString(type, "integer") != 0 : -1;
    Py_XDECREF(type);
    Py_XDECREF(name);
    return labelled;
}

PyObject *codec_from_series(struct library *Py_UNUSED(library), PyObject *series)
{
    int labelled = has_labels(series);
    if (labelled <= 0)
        return labelled ? NULL : PyObject_CallMethod(series, "tolist", NULL);
    int unique = truth_of(attribute_of(series, "index", "is_unique"));
    if (unique)
        return unique < 0 ? NULL : PyObject_CallMethod(series, "to_dict", NULL);
    PyObject *items = PyObject_CallMethod(series, "items", NULL);
    PyObject *pairs = items ? PySequence_List(items) : NULL;
    Py_XDECREF(items);
    return pairs;
}

static PyObject *with_index_as_columns(PyObject *frame)
{
    PyObject *method = PyObject_GetAttrString(frame, "reset_index");
    PyObject *none = method ? PyTuple_New(0) : NULL;
    PyObject *options = none ? Py_BuildValue("{sO}", "allow_duplicates", Py_True) : NULL;
    PyObject *flat = options ? PyObject_Call(method, none, options) : NULL;
    Py_XDECREF(options);
    Py_XDECREF(none);
    Py_XDECREF(method);
    return flat;
}

PyObject *codec_from_frame(struct library *Py_UNUSED(library), PyObject *frame)
{
    int labelled = has_labels(frame);
    if (labelled < 0)
        return NULL;
    PyObject *flat = labelled ? with_index_as_columns(frame) : Py_NewRef(frame);
    int unique = flat ? truth_of(attribute_of(flat, "columns", "is_unique")) : -1;
    PyObject *rows = unique > 0 ? PyObject_CallMethod(flat, "to_dict", "s", "records") : NULL;
    if (unique == 0)
        PyErr_SetString(PyExc_TypeError,
                        "a DataFrame cannot cross the sandbox while two of its columns, or a "
                        "column and its index, have the same name; rename one");
    Py_XDECREF(flat);
    return rows;
}

/* The dtype whose tolist() gives useful values, where that of `code`, such as "<M8[ns]", does not. */
static const char *plainer_dtype(const char *code)
{
    const char *unit = strchr(code, '[');
    if (unit && strpbrk(unit, "npfa"))
        return code[1] == 'M' ? "datetime64[us]" : "timedelta64[us]";
    return strcmp(code + 1, "f16") == 0 ? "float64" : NULL;
}

PyObject *codec_from_numpy(struct library *Py_UNUSED(library), PyObject *array)
{
    PyObject *code = attribute_of(array, "dtype", "str");
    const char *text = code ? PyUnicode_AsUTF8AndSize(code, NULL) : NULL;
    const char *dtype = text && *text ? plainer_dtype(text) : NULL;
    PyObject *plain = dtype ? PyObject_CallMethod(array, "astype", "s", dtype) : Py_NewRef(array);
    PyObject *list = text && plain ? PyObject_CallMethod(plain, "tolist", NULL) : NULL;
    Py_XDECREF(plain);
    Py_XDECREF(code);
    return list;
}

/* ---- As themselves ---- */

int codec_pack(struct library *library, PyObject *value, struct plain *plain)
{
    static const struct {
        enum library_name type;
        const char *tag;
    } kinds[] = {{LIB_ARRAY, "array"}, {LIB_SERIES, "series"}, {LIB_FRAME, "frame"}};
    *plain = (struct plain){0};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        int fits = codec_library_is(library, value, kinds[i].type);
        if (fits == 0)
            continue;
        PyObject *pack = fits < 0 ? NULL : codec_library_get(library, LIB_PACK);
        *plain = (struct plain){pack ? PyObject_CallFunction(pack, "sO", kinds[i].tag, value) : NULL,
                                kinds[i].tag, false};
        return plain->data ? 0 : -1;
    }
    return 0;
}

PyObject *codec_unpack(struct library *library, const char *tag, PyObject *content)
{
    PyObject *unpack = codec_library_get(library, LIB_UNPACK);
    return unpack ? PyObject_CallFunction(unpack, "sO", tag, content) : NULL;
}
