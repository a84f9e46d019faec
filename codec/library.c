/* The parts of Python's standard library, NumPy and pandas that values need. */
#include "internal.h"

/* Where columns.py is. */
#ifdef __wasi__
#define COLUMNS "_isolet.columns"
#else
#define COLUMNS "isolet._columns"
#endif

static const struct {
    const char *module, *name;
} places[LIB_COUNT] = {
    [LIB_DATETIME] = {"datetime", "datetime"},
    [LIB_DATE] = {"datetime", "date"},
    [LIB_TIME] = {"datetime", "time"},
    [LIB_TIMEDELTA] = {"datetime", "timedelta"},
    [LIB_TIMEZONE] = {"datetime", "timezone"},
    [LIB_ZONEINFO] = {"zoneinfo", "ZoneInfo"},
    [LIB_DECIMAL] = {"decimal", "Decimal"},
    [LIB_ENUM] = {"enum", "Enum"},
    [LIB_UUID] = {"uuid", "UUID"},
    [LIB_PATH] = {"pathlib", "PurePath"},
    [LIB_NAMESPACE] = {"types", "SimpleNamespace"},
    [LIB_MAPPING] = {"_collections_abc", "Mapping"},
    [LIB_VIEW] = {"_collections_abc", "MappingView"},
    [LIB_SEQUENCE] = {"_collections_abc", "Sequence"},
    [LIB_ARRAY] = {"numpy._core.numeric", "ndarray"},
    [LIB_SCALAR] = {"numpy._core.numerictypes", "generic"},
    [LIB_SERIES] = {"pandas.core.series", "Series"},
    [LIB_FRAME] = {"pandas.core.frame", "DataFrame"},
    [LIB_NA] = {"pandas._libs.missing", "NAType"},
    [LIB_NAT] = {"pandas._libs.tslibs.nattype", "NaTType"},
    [LIB_PERIOD] = {"pandas._libs.tslibs.period", "Period"},
    [LIB_INTERVAL] = {"pandas._libs.interval", "Interval"},
    [LIB_FIELDS] = {"dataclasses", "fields"},
    [LIB_PACK] = {COLUMNS, "pack"},
    [LIB_UNPACK] = {COLUMNS, "unpack"},
};

/* NULL with no exception if the module is not loaded and `import` is false. */
static PyObject *find(struct library *library, enum library_name name, bool import)
{
    if (library->objects[name])
        return library->objects[name];
    PyObject *module_name = PyUnicode_FromString(places[name].module);
    if (!module_name)
        return NULL;
    PyObject *module = PyImport_GetModule(module_name);
    if (!module && import && !PyErr_Occurred())
        module = PyImport_Import(module_name);
    Py_DECREF(module_name);
    if (!module)
        return NULL;
    library->objects[name] = PyObject_GetAttrString(module, places[name].name);
    Py_DECREF(module);
    return library->objects[name];
}

PyObject *codec_library_get(struct library *library, enum library_name name)
{
    return find(library, name, true);
}

int codec_library_is(struct library *library, PyObject *value, enum library_name name)
{
    PyObject *type = find(library, name, false);
    if (!type)
        return PyErr_Occurred() ? -1 : 0;
    return PyObject_IsSubclass((PyObject *)Py_TYPE(value), type);
}

PyObject *codec_library_call(struct library *library, enum library_name name, PyObject *argument)
{
    PyObject *function = codec_library_get(library, name);
    return function ? PyObject_CallFunctionObjArgs(function, argument, NULL) : NULL;
}

void codec_library_clear(struct library *library)
{
    for (size_t i = 0; i < LIB_COUNT; i++)
        Py_XDECREF(library->objects[i]);
    Py_XDECREF(library->zones);
}
