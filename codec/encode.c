/* Python values to tagged JSON. */
#include "internal.h"

#include <math.h>

enum {
    /* Up to 2,048 bits an integer is written in decimal, which is cheap and allowed by every Python. */
    DECIMAL_HEX_LENGTH_MAX = 515,
    /* A cycle through more containers than this is only noticed at DEPTH_MAX. */
    SHORT_CYCLE = 16,
    PATH_STEPS_MAX = 24,
};

struct encoder {
    struct codec_text *text;
    const char *root;
    struct library library;
};

/* A value being encoded, and how it was reached from the one around it. */
struct place {
    const struct place *parent;
    PyObject *value;
    enum { STEP_NONE, STEP_INDEX, STEP_ITEM, STEP_KEY, STEP_MEMBER } step;
    Py_ssize_t index; /* for STEP_INDEX */
    PyObject *key;    /* for STEP_ITEM */
    unsigned depth;
    bool hashed; /* it is, or is inside, a dict's key or a set's member */
};

static int encode(struct encoder *encoder, const struct place *place);

static struct place inside(const struct place *parent)
{
    return (struct place){.parent = parent, .depth = parent->depth + 1, .hashed = parent->hashed};
}

/* ---- Errors ---- */

static PyObject *add_step(PyObject *path, const struct place *place)
{
    switch (place->step) {
    case STEP_INDEX:
        return PyUnicode_FromFormat("%U[%zd]", path, place->index);
    case STEP_ITEM:
        return PyUnicode_FromFormat("%U[%.60R]", path, place->key);
    case STEP_KEY:
        return PyUnicode_FromFormat("%U<key>", path);
    case STEP_MEMBER:
        return PyUnicode_FromFormat("%U<member>", path);
    default:
        return Py_NewRef(path);
    }
}

static PyObject *path_to(const struct encoder *encoder, const struct place *place)
{
    if (!place->parent)
        return PyUnicode_FromString(encoder->root);
    PyObject *outer = path_to(encoder, place->parent);
    if (!outer || place->depth > PATH_STEPS_MAX + 1)
        return outer;
    PyObject *path =
        place->depth > PATH_STEPS_MAX ? PyUnicode_FromFormat("%U...", outer) : add_step(outer, place);
    Py_DECREF(outer);
    return path;
}

/* `format` takes the path, and then the name of the value's type. */
static int refuse(const struct encoder *encoder, const struct place *place, PyObject *error,
                  const char *format)
{
    PyObject *path = path_to(encoder, place);
    PyObject *type = path ? PyObject_GetAttrString((PyObject *)Py_TYPE(place->value), "__name__") : NULL;
    if (type)
        PyErr_Format(error, format, path, type);
    Py_XDECREF(type);
    Py_XDECREF(path);
    return -1;
}

static bool is_inside_itself(const struct place *place)
{
    for (const struct place *outer = place->parent; outer; outer = outer->parent)
        if (outer->value == place->value)
            return true;
    return false;
}

static int refuse_nesting(const struct encoder *encoder, const struct place *place)
{
    const struct place *cycle = NULL;
    for (const struct place *outer = place; outer->parent; outer = outer->parent)
        if (is_inside_itself(outer))
            cycle = outer;
    if (cycle)
        return refuse(encoder, cycle, PyExc_ValueError, "%U is a cycle: this %S contains itself");
    return refuse(encoder, place, PyExc_ValueError, "%U is nested more than 1000 deep");
}

static int refuse_unhashable(const struct encoder *encoder, const struct place *place)
{
    while (place->step == STEP_NONE && place->parent)
        place = place->parent;
    return refuse(encoder, place, PyExc_TypeError,
                  "%U cannot cross the sandbox: a %S arrives as data that cannot be a key or a set's member");
}

/* ---- Scalars ---- */

static int open_tag(struct codec_text *text, const char *tag)
{
    return PUT(text, "{\"" TAG_PREFIX) < 0 || codec_put(text, tag, strlen(tag)) < 0 ? -1 : PUT(text, "\":");
}

static int put_tagged(struct codec_text *text, const char *tag, const char *ascii, size_t size)
{
    return open_tag(text, tag) < 0 || codec_put_string(text, ascii, size) < 0 ? -1 : PUT(text, "}");
}

static int encode_base64(struct encoder *encoder, const char *tag, PyObject *bytes)
{
    struct codec_text *text = encoder->text;
    bool is_bytes = PyBytes_Check(bytes);
    const char *data = is_bytes ? PyBytes_AsString(bytes) : PyByteArray_AsString(bytes);
    size_t size = (size_t)(is_bytes ? PyBytes_Size(bytes) : PyByteArray_Size(bytes));
    if (open_tag(text, tag) < 0 || PUT(text, "\"") < 0 || codec_put_base64(text, data, size) < 0)
        return -1;
    return PUT(text, "\"}");
}

static int encode_string(struct encoder *encoder, PyObject *string)
{
    Py_ssize_t size;
    const char *utf8 = PyUnicode_AsUTF8AndSize(string, &size);
    if (utf8)
        return codec_put_string(encoder->text, utf8, (size_t)size);
    if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError))
        return -1;
    PyErr_Clear();
    PyObject *bytes = PyUnicode_AsEncodedString(string, "utf-8", "surrogatepass");
    int status = bytes ? encode_base64(encoder, "str", bytes) : -1;
    Py_XDECREF(bytes);
    return status;
}

static int encode_big_integer(struct codec_text *text, PyObject *integer)
{
    PyObject *digits = PyNumber_ToBase(integer, 16);
    bool decimal = digits && PyUnicode_GetLength(digits) <= DECIMAL_HEX_LENGTH_MAX;
    if (decimal) {
        Py_DECREF(digits);
        digits = PyNumber_ToBase(integer, 10);
    }
    Py_ssize_t size;
    const char *ascii = digits ? PyUnicode_AsUTF8AndSize(digits, &size) : NULL;
    int status = -1;
    if (ascii)
        status =
            decimal ? codec_put(text, ascii, (size_t)size) : put_tagged(text, "int", ascii, (size_t)size);
    Py_XDECREF(digits);
    return status;
}

static int encode_integer(struct codec_text *text, PyObject *integer)
{
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(integer, &overflow);
    return overflow ? encode_big_integer(text, integer) : codec_put_integer(text, number);
}

static int encode_float(struct codec_text *text, double number)
{
    if (isfinite(number))
        return codec_put_finite(text, number);
    const char *name = number > 0 ? "inf" : "-inf";
    if (isnan(number))
        name = "nan";
    return put_tagged(text, "float", name, strlen(name));
}

/* ---- Containers ---- */

/* Converting a value runs Python code, which could free anything that is only borrowed. */
static int encode_borrowed(struct encoder *encoder, struct place *place, PyObject *value)
{
    place->value = Py_NewRef(value);
    int status = encode(encoder, place);
    Py_DECREF(value);
    return status;
}

static int encode_sequence(struct encoder *encoder, const struct place *place, Py_ssize_t (*size)(PyObject *),
                           PyObject *(*get)(PyObject *, Py_ssize_t))
{
    struct place item = inside(place);
    item.step = STEP_INDEX;
    if (PUT(encoder->text, "[") < 0)
        return -1;
    for (; item.index < size(place->value); item.index++)
        if ((item.index && PUT(encoder->text, ",") < 0) ||
            encode_borrowed(encoder, &item, get(place->value, item.index)) < 0)
            return -1;
    return PUT(encoder->text, "]");
}

static int encode_iterable(struct encoder *encoder, const struct place *place, bool is_set)
{
    struct place item = inside(place);
    item.step = is_set ? STEP_MEMBER : STEP_INDEX;
    item.hashed = is_set;
    PyObject *iterator = PyObject_GetIter(place->value);
    int status = iterator ? PUT(encoder->text, "[") : -1;
    for (; status == 0; item.index++) {
        item.value = PyIter_Next(iterator);
        if (!item.value)
            break;
        status = item.index && PUT(encoder->text, ",") < 0 ? -1 : encode(encoder, &item);
        Py_DECREF(item.value);
    }
    Py_XDECREF(iterator);
    return status < 0 || PyErr_Occurred() ? -1 : PUT(encoder->text, "]");
}

/* Whether a dict can be a JSON object: its keys are text, and it would not be taken for a tag. */
static bool is_object(PyObject *dict)
{
    PyObject *key;
    const char *utf8 = "";
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, NULL);) {
        utf8 = PyUnicode_Check(key) ? PyUnicode_AsUTF8AndSize(key, NULL) : NULL;
        if (!utf8) {
            PyErr_Clear();
            return false;
        }
    }
    return PyDict_Size(dict) != 1 || strncmp(utf8, TAG_PREFIX, sizeof TAG_PREFIX - 1) != 0;
}

static int encode_member(struct encoder *encoder, struct place *item, PyObject *value)
{
    Py_ssize_t size;
    const char *name = PyUnicode_AsUTF8AndSize(item->key, &size);
    if (!name || codec_put_string(encoder->text, name, (size_t)size) < 0 || PUT(encoder->text, ":") < 0)
        return -1;
    item->value = value;
    return encode(encoder, item);
}

static int encode_pair(struct encoder *encoder, struct place *item, PyObject *value)
{
    struct place key = inside(item->parent);
    key.value = item->key;
    key.step = STEP_KEY;
    key.hashed = true;
    item->value = value;
    if (PUT(encoder->text, "[") < 0 || encode(encoder, &key) < 0 || PUT(encoder->text, ",") < 0)
        return -1;
    return encode(encoder, item) < 0 ? -1 : PUT(encoder->text, "]");
}

static int encode_dict(struct encoder *encoder, const struct place *place)
{
    struct codec_text *text = encoder->text;
    bool object = is_object(place->value);
    int status = object ? PUT(text, "{") : PUT(text, "{\"" TAG_PREFIX "dict\":[");
    struct place item = inside(place);
    item.step = STEP_ITEM;
    PyObject *value;
    for (Py_ssize_t position = 0; status == 0 && PyDict_Next(place->value, &position, &item.key, &value);) {
        if (item.index++ && PUT(text, ",") < 0)
            return -1;
        Py_INCREF(item.key);
        Py_INCREF(value);
        status = object ? encode_member(encoder, &item, value) : encode_pair(encoder, &item, value);
        Py_DECREF(value);
        Py_DECREF(item.key);
    }
    if (status < 0)
        return -1;
    return object ? PUT(text, "}") : PUT(text, "]}");
}

static int encode_tuple(struct encoder *encoder, const struct place *place)
{
    if (open_tag(encoder->text, "tuple") < 0 ||
        encode_sequence(encoder, place, PyTuple_Size, PyTuple_GetItem) < 0)
        return -1;
    return PUT(encoder->text, "}");
}

static int encode_set(struct encoder *encoder, const struct place *place, const char *tag)
{
    if (open_tag(encoder->text, tag) < 0 || encode_iterable(encoder, place, true) < 0)
        return -1;
    return PUT(encoder->text, "}");
}

/* ---- Everything else ---- */

static int encode_plain(struct encoder *encoder, const struct place *place, const struct plain *plain)
{
    if (plain->as_list)
        return place->hashed ? refuse_unhashable(encoder, place) : encode_iterable(encoder, place, false);
    struct place data = inside(place);
    data.value = plain->data;
    if (!plain->tag)
        return encode(encoder, &data);
    data.hashed = false;
    return open_tag(encoder->text, plain->tag) < 0 || encode(encoder, &data) < 0 ? -1
                                                                                 : PUT(encoder->text, "}");
}

static int encode_converted(struct encoder *encoder, const struct place *place)
{
    struct plain plain = {0};
    if (encoder->text->frames && codec_pack(&encoder->library, place->value, &plain) < 0)
        return -1;
    bool is_packed = plain.data != NULL;
    if (!is_packed && codec_plain(&encoder->library, place->value, &plain) < 0)
        return -1;
    if (!plain.data)
        return refuse(encoder, place, PyExc_TypeError,
                      "%U is of type %S, which cannot cross the sandbox; convert it to plain data first");
    bool frames = encoder->text->frames;
    encoder->text->frames = frames && !is_packed; /* an array inside another is plain data */
    int status = encode_plain(encoder, place, &plain);
    encoder->text->frames = frames;
    Py_DECREF(plain.data);
    return status;
}

static int encode_view(struct encoder *encoder, PyObject *view)
{
    PyObject *bytes = PyBytes_FromObject(view);
    int status = bytes ? encode_base64(encoder, "bytes", bytes) : -1;
    Py_XDECREF(bytes);
    return status;
}

static int encode_other(struct encoder *encoder, const struct place *place)
{
    PyObject *value = place->value;
    if (place->depth >= DEPTH_MAX || (place->depth <= SHORT_CYCLE && is_inside_itself(place)))
        return refuse_nesting(encoder, place);
    if (PyDict_CheckExact(value))
        return place->hashed ? refuse_unhashable(encoder, place) : encode_dict(encoder, place);
    if (PyList_Check(value))
        return place->hashed ? refuse_unhashable(encoder, place)
                             : encode_sequence(encoder, place, PyList_Size, PyList_GetItem);
    if (PyTuple_Check(value))
        return encode_tuple(encoder, place);
    if (PyUnicode_Check(value))
        return encode_string(encoder, value);
    if (PyLong_Check(value))
        return encode_integer(encoder->text, value);
    if (PyFloat_Check(value))
        return encode_float(encoder->text, PyFloat_AsDouble(value));
    if (PyBytes_Check(value))
        return encode_base64(encoder, "bytes", value);
    if (PyByteArray_Check(value))
        return place->hashed ? refuse_unhashable(encoder, place) : encode_base64(encoder, "bytearray", value);
    if (PyMemoryView_Check(value))
        return encode_view(encoder, value);
    if (PyFrozenSet_Check(value))
        return encode_set(encoder, place, "frozenset");
    if (PyAnySet_Check(value))
        return place->hashed ? refuse_unhashable(encoder, place) : encode_set(encoder, place, "set");
    return encode_converted(encoder, place);
}

static int encode(struct encoder *encoder, const struct place *place)
{
    PyObject *value = place->value;
    if (PyUnicode_CheckExact(value))
        return encode_string(encoder, value);
    if (PyLong_CheckExact(value))
        return encode_integer(encoder->text, value);
    if (PyFloat_CheckExact(value))
        return encode_float(encoder->text, PyFloat_AsDouble(value));
    if (value == Py_None)
        return PUT(encoder->text, "null");
    if (PyBool_Check(value))
        return value == Py_True ? PUT(encoder->text, "true") : PUT(encoder->text, "false");
    return encode_other(encoder, place);
}

int codec_encode(struct codec_text *text, PyObject *value, const char *root)
{
    struct encoder encoder = {.text = text, .root = root};
    int status = encode_borrowed(&encoder, &(struct place){0}, value);
    codec_library_clear(&encoder.library);
    return status;
}
