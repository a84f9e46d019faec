/* Datetimes and times: ISO 8601 text, or an object of that text and what it cannot say. */
#include "internal.h"

/* Each new zone costs a search of the disk. The whole database has about 600. */
enum { ZONES_MAX = 1024, ZONE_KEY_MAX = 64 };

/* Takes `item`, and leaves it out if it is None. */
static int add_member(PyObject *content, const char *name, PyObject *item)
{
    if (!item)
        return -1;
    int status = item == Py_None ? 0 : PyDict_SetItemString(content, name, item);
    Py_DECREF(item);
    return status;
}

/* The name that a fixed offset was given, or None. Only its constructor's arguments tell. */
static PyObject *given_name(PyObject *timezone)
{
    PyObject *arguments = PyObject_CallMethod(timezone, "__getinitargs__", NULL);
    if (!arguments)
        return NULL;
    PyObject *name = PySequence_Size(arguments) == 2 ? PySequence_GetItem(arguments, 1) : Py_NewRef(Py_None);
    Py_DECREF(arguments);
    return name;
}

static int add_zone(struct library *library, PyObject *content, PyObject *tzinfo)
{
    int is = codec_library_is(library, tzinfo, LIB_TIMEZONE);
    if (is > 0)
        return add_member(content, "name", given_name(tzinfo));
    if (is == 0)
        is = codec_library_is(library, tzinfo, LIB_ZONEINFO);
    return is > 0 ? add_member(content, "zone", PyObject_GetAttrString(tzinfo, "key")) : is;
}

static int add_members(struct library *library, enum library_name type, PyObject *value, PyObject *content)
{
    PyObject *base = codec_library_get(library, type);
    if (!base || add_member(content, "iso", PyObject_CallMethod(base, "isoformat", "(O)", value)) < 0)
        return -1;
    PyObject *tzinfo = PyObject_GetAttrString(value, "tzinfo");
    int status = tzinfo ? add_zone(library, content, tzinfo) : -1;
    Py_XDECREF(tzinfo);
    PyObject *fold = status == 0 ? PyObject_GetAttrString(value, "fold") : NULL;
    status = fold ? PyObject_IsTrue(fold) : -1;
    if (status > 0)
        status = PyDict_SetItemString(content, "fold", fold);
    Py_XDECREF(fold);
    return status;
}

PyObject *codec_time_content(struct library *library, enum library_name type, PyObject *value)
{
    PyObject *members = PyDict_New();
    PyObject *content = NULL;
    if (members && add_members(library, type, value, members) == 0)
        content = PyDict_Size(members) > 1 ? Py_NewRef(members) : PyMapping_GetItemString(members, "iso");
    Py_XDECREF(members);
    return content;
}

/* The key names a file, so nothing but the characters of real keys gets as far as the search. */
static bool is_zone_key(PyObject *key)
{
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-/";
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(key, &size);
    return text && size <= ZONE_KEY_MAX && strspn(text, allowed) == (size_t)size;
}

static PyObject *load_zone(struct library *library, PyObject *key)
{
    PyObject *zone = is_zone_key(key) ? codec_library_call(library, LIB_ZONEINFO, key) : NULL;
    if (zone)
        return zone;
    if (PyErr_Occurred() &&
        (PyErr_ExceptionMatches(PyExc_MemoryError) || !PyErr_ExceptionMatches(PyExc_Exception)))
        return NULL;
    PyErr_Clear();
    Py_RETURN_NONE;
}

/* None if this side has no such zone. */
static PyObject *find_zone(struct library *library, PyObject *key)
{
    if (!PyUnicode_Check(key))
        return PyErr_Format(PyExc_ValueError, "the zone must be a string");
    if (!library->zones)
        library->zones = PyDict_New();
    if (!library->zones)
        return NULL;
    PyObject *zone = PyDict_GetItem(library->zones, key);
    if (zone)
        return Py_NewRef(zone);
    if (PyDict_Size(library->zones) == ZONES_MAX)
        return PyErr_Format(PyExc_ValueError, "more than %d different time zones", ZONES_MAX);
    zone = load_zone(library, key);
    if (zone && PyDict_SetItem(library->zones, key, zone) < 0)
        Py_CLEAR(zone);
    return zone;
}

/* The tzinfo to put in place of the offset that `parsed` has, or None to keep that. */
static PyObject *tzinfo_from(struct library *library, PyObject *parsed, PyObject *content)
{
    PyObject *key = PyDict_GetItemString(content, "zone");
    if (key)
        return find_zone(library, key);
    PyObject *name = PyDict_GetItemString(content, "name");
    if (!name)
        Py_RETURN_NONE;
    PyObject *timezone = codec_library_get(library, LIB_TIMEZONE);
    PyObject *offset = timezone ? PyObject_CallMethod(parsed, "utcoffset", NULL) : NULL;
    return offset ? PyObject_CallFunction(timezone, "NO", offset, name) : NULL;
}

static PyObject *with_members(struct library *library, PyObject *parsed, PyObject *content)
{
    PyObject *fold = PyDict_GetItemString(content, "fold");
    PyObject *changes = fold ? Py_BuildValue("{sO}", "fold", fold) : PyDict_New();
    if (!changes)
        return NULL;
    int status = add_member(changes, "tzinfo", tzinfo_from(library, parsed, content));
    PyObject *replace = status == 0 ? PyObject_GetAttrString(parsed, "replace") : NULL;
    PyObject *no_arguments = replace ? PyTuple_New(0) : NULL;
    PyObject *value = no_arguments ? PyObject_Call(replace, no_arguments, changes) : NULL;
    Py_XDECREF(no_arguments);
    Py_XDECREF(replace);
    Py_DECREF(changes);
    return value;
}

PyObject *codec_time_from(struct library *library, enum library_name type, PyObject *content)
{
    PyObject *iso = PyDict_Check(content) ? PyDict_GetItemString(content, "iso") : content;
    if (!iso)
        return PyErr_Format(PyExc_ValueError, "the member \"iso\" is missing");
    PyObject *base = codec_library_get(library, type);
    PyObject *parsed = base ? PyObject_CallMethod(base, "fromisoformat", "(O)", iso) : NULL;
    if (!parsed || iso == content)
        return parsed;
    PyObject *value = with_members(library, parsed, content);
    Py_DECREF(parsed);
    return value;
}
