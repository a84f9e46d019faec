/* Tagged JSON to Python values. The text is hostile. */
#include "internal.h"

enum {
    DECODE_DEPTH_MAX = DEPTH_MAX + 8, /* a message wraps values in a few arrays */
    DECIMAL_DIGITS_MAX = 4300,        /* Python's own default; reading them takes quadratic time */
    COLLISION_SLACK = 1 << 21,
    BYTES_PER_WEIGHT = 64,
    COLUMNS_MAX = 10000, /* pandas takes far longer over an empty one than its bytes would say */
    NAMES = 128,
    NAMES_FROM_LENGTH = 8,
    SMALL_POOL = 2048,
};

/* The objects in an array tend to have the same keys, which are then made and hashed once. */
struct name {
    yyjson_val *json;
    PyObject *string;
};

struct decoder {
    struct library library;
    struct name *names;
    unsigned depth;
    uint64_t weight; /* of all that was decoded; see struct key */
    size_t costly;   /* frozensets and Decimals so far */
    uint64_t slack;
    bool frames;
    size_t columns; /* so far */
};

static PyObject *decode(struct decoder *decoder, yyjson_val *json);

static PyObject *malformed(const char *what)
{
    PyErr_SetString(PyExc_ValueError, what);
    return NULL;
}

/* Whatever Python made of hostile content becomes a short ValueError that starts with `context`. */
static void blame(const char *context)
{
    if (PyErr_ExceptionMatches(PyExc_MemoryError) || !PyErr_ExceptionMatches(PyExc_Exception))
        return;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyErr_Format(PyExc_ValueError, "bad " TAG_PREFIX "%s: %.200S", context, error);
    Py_XDECREF(traceback);
    Py_XDECREF(error);
    Py_XDECREF(type);
}

/* ---- JSON's own types ---- */

static PyObject *decode_string(struct decoder *decoder, yyjson_val *json)
{
    size_t size = unsafe_yyjson_get_len(json);
    decoder->weight += size / BYTES_PER_WEIGHT;
    return PyUnicode_DecodeUTF8(unsafe_yyjson_get_str(json), (Py_ssize_t)size, NULL);
}

static PyObject *decode_number(yyjson_val *json)
{
    if (yyjson_is_real(json))
        return PyFloat_FromDouble(unsafe_yyjson_get_real(json));
    return yyjson_is_sint(json) ? PyLong_FromLongLong(unsafe_yyjson_get_sint(json))
                                : PyLong_FromUnsignedLongLong(unsafe_yyjson_get_uint(json));
}

static PyObject *decode_big_number(struct decoder *decoder, yyjson_val *json)
{
    bool is_float = strpbrk(unsafe_yyjson_get_raw(json), ".eE");
    if (!is_float && unsafe_yyjson_get_len(json) > DECIMAL_DIGITS_MAX)
        return malformed("an integer of more than 4300 digits must be written as {\"$py:int\":\"0x...\"}");
    PyObject *digits = decode_string(decoder, json);
    if (!digits)
        return NULL;
    PyObject *number = is_float ? PyFloat_FromString(digits) : PyNumber_Long(digits);
    Py_DECREF(digits);
    return number;
}

static PyObject *decode_sequence(struct decoder *decoder, yyjson_val *array, PyObject *(*make)(Py_ssize_t),
                                 int (*set)(PyObject *, Py_ssize_t, PyObject *))
{
    size_t count = unsafe_yyjson_get_len(array);
    yyjson_val *json = unsafe_yyjson_get_first(array);
    if (count >= NAMES_FROM_LENGTH && !decoder->names && yyjson_is_obj(json))
        decoder->names = PyMem_Calloc(NAMES, sizeof *decoder->names);
    PyObject *sequence = make((Py_ssize_t)count);
    for (size_t i = 0; sequence && i < count; i++, json = unsafe_yyjson_get_next(json)) {
        PyObject *item = decode(decoder, json);
        if (!item || set(sequence, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(sequence);
    }
    return sequence;
}

static PyObject *decode_name(struct decoder *decoder, yyjson_val *json)
{
    size_t size = unsafe_yyjson_get_len(json);
    if (!decoder->names || !size)
        return decode_string(decoder, json);
    const unsigned char *text = (const unsigned char *)unsafe_yyjson_get_str(json);
    size_t mixed = size * 31 + (size_t)text[0] * 7 + (size_t)text[size / 2] * 3 + text[size - 1];
    struct name *name = &decoder->names[mixed % NAMES];
    if (!name->string || !unsafe_yyjson_equals_strn(name->json, (const char *)text, size)) {
        Py_XDECREF(name->string);
        *name = (struct name){json, decode_string(decoder, json)};
    }
    return Py_XNewRef(name->string);
}

static PyObject *decode_object(struct decoder *decoder, yyjson_val *object)
{
    PyObject *dict = PyDict_New();
    yyjson_val *json = unsafe_yyjson_get_first(object);
    for (size_t left = unsafe_yyjson_get_len(object); dict && left; left--) {
        PyObject *name = decode_name(decoder, json);
        PyObject *value = name ? decode(decoder, json + 1) : NULL;
        if (!value || PyDict_SetItem(dict, name, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
        Py_XDECREF(name);
        json = unsafe_yyjson_get_next(json + 1);
    }
    return dict;
}

/* ---- Sets, and dicts with other keys ---- */

static PyObject *decode_key(struct decoder *decoder, yyjson_val *json, struct key *key)
{
    uint64_t weight = decoder->weight;
    size_t costly = decoder->costly;
    PyObject *value = decode(decoder, json);
    if (!value)
        return NULL;
    *key =
        (struct key){PyObject_Hash(value), (uint32_t)(decoder->weight - weight), decoder->costly != costly};
    if (key->hash == -1)
        Py_CLEAR(value);
    return value;
}

/* The members of a set, or the keys of a dict's pairs, as a list that is safe to insert in order. */
static PyObject *decode_keys(struct decoder *decoder, yyjson_val *array, bool is_set)
{
    size_t count = unsafe_yyjson_get_len(array);
    struct key *keys = PyMem_Calloc(count, sizeof *keys);
    if (!keys)
        return PyErr_NoMemory();
    PyObject *list = PyList_New((Py_ssize_t)count);
    yyjson_val *json = unsafe_yyjson_get_first(array);
    for (size_t i = 0; list && i < count; i++, json = unsafe_yyjson_get_next(json)) {
        PyObject *key = is_set || yyjson_arr_size(json) == 2
                            ? decode_key(decoder, is_set ? json : unsafe_yyjson_get_first(json), &keys[i])
                            : malformed("each item of a $py:dict must be [key, value]");
        if (!key || PyList_SetItem(list, (Py_ssize_t)i, key) < 0)
            Py_CLEAR(list);
    }
    if (list && codec_check_collisions(keys, count, is_set, &decoder->slack) < 0)
        Py_CLEAR(list);
    PyMem_Free(keys);
    return list;
}

static int add_pair(struct decoder *decoder, PyObject *dict, PyObject *key, yyjson_val *pair)
{
    PyObject *value = decode(decoder, yyjson_arr_get(pair, 1));
    int status = value ? PyDict_SetItem(dict, key, value) : -1;
    Py_XDECREF(value);
    return status;
}

/* Takes `table`, which is empty. A repeated key would lose data, and leave the collision check's model. */
static PyObject *fill_table(struct decoder *decoder, yyjson_val *array, PyObject *table)
{
    bool is_set = table && !PyDict_CheckExact(table);
    PyObject *keys = table ? decode_keys(decoder, array, is_set) : NULL;
    int status = keys ? 0 : -1;
    yyjson_val *json = unsafe_yyjson_get_first(array);
    for (Py_ssize_t i = 0; status == 0 && i < PyList_Size(keys); i++, json = unsafe_yyjson_get_next(json)) {
        PyObject *key = PyList_GetItem(keys, i);
        status = is_set ? PySet_Add(table, key) : add_pair(decoder, table, key, json);
        if (status == 0 && PyObject_Size(table) != i + 1) {
            malformed(is_set ? "a set has the same member twice" : "a dict has the same key twice");
            status = -1;
        }
    }
    Py_XDECREF(keys);
    if (status < 0)
        Py_CLEAR(table);
    return table;
}

static PyObject *read_dict(struct decoder *decoder, yyjson_val *array)
{
    return fill_table(decoder, array, PyDict_New());
}

static PyObject *read_set(struct decoder *decoder, yyjson_val *array)
{
    return fill_table(decoder, array, PySet_New(NULL));
}

static PyObject *read_frozenset(struct decoder *decoder, yyjson_val *array)
{
    decoder->costly++;
    return fill_table(decoder, array, PyFrozenSet_New(NULL));
}

static PyObject *read_tuple(struct decoder *decoder, yyjson_val *array)
{
    return decode_sequence(decoder, array, PyTuple_New, PyTuple_SetItem);
}

/* ---- Tags whose content is decoded first ---- */

static PyObject *to_int(struct decoder *Py_UNUSED(decoder), PyObject *digits)
{
    return PyObject_CallFunction((PyObject *)&PyLong_Type, "Oi", digits, 16);
}

static PyObject *to_float(struct decoder *Py_UNUSED(decoder), PyObject *name)
{
    return PyFloat_FromString(name);
}

static PyObject *to_bytes(struct decoder *Py_UNUSED(decoder), PyObject *digits)
{
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(digits, &length);
    return text ? codec_from_base64(text, (size_t)length) : NULL;
}

static PyObject *to_bytearray(struct decoder *decoder, PyObject *digits)
{
    PyObject *bytes = to_bytes(decoder, digits);
    PyObject *array = bytes ? PyByteArray_FromObject(bytes) : NULL;
    Py_XDECREF(bytes);
    return array;
}

static PyObject *to_str(struct decoder *decoder, PyObject *digits)
{
    PyObject *bytes = to_bytes(decoder, digits);
    PyObject *string = bytes ? PyUnicode_FromEncodedObject(bytes, "utf-8", "surrogatepass") : NULL;
    Py_XDECREF(bytes);
    return string;
}

static PyObject *to_decimal(struct decoder *decoder, PyObject *digits)
{
    decoder->costly++;
    return codec_library_call(&decoder->library, LIB_DECIMAL, digits);
}

static PyObject *to_datetime(struct decoder *decoder, PyObject *content)
{
    return codec_time_from(&decoder->library, LIB_DATETIME, content);
}

static PyObject *to_date(struct decoder *decoder, PyObject *content)
{
    return codec_time_from(&decoder->library, LIB_DATE, content);
}

static PyObject *to_time(struct decoder *decoder, PyObject *content)
{
    return codec_time_from(&decoder->library, LIB_TIME, content);
}

static PyObject *to_timedelta(struct decoder *decoder, PyObject *list)
{
    PyObject *type = codec_library_get(&decoder->library, LIB_TIMEDELTA);
    PyObject *parts = type ? PyList_AsTuple(list) : NULL;
    int days, seconds, microseconds;
    bool parsed = parts && PyArg_ParseTuple(parts, "iii:timedelta", &days, &seconds, &microseconds);
    Py_XDECREF(parts);
    return parsed ? PyObject_CallFunction(type, "iii", days, seconds, microseconds) : NULL;
}

/* ---- Arrays and frames ---- */

static size_t count_in(PyObject *dict, const char *key)
{
    PyObject *list = dict && PyDict_Check(dict) ? PyDict_GetItemString(dict, key) : NULL;
    return list && PyList_Check(list) ? (size_t)PyList_Size(list) : 0;
}

/* Each level of an index is one too. */
static size_t count_columns(PyObject *content)
{
    if (!PyDict_Check(content))
        return 0;
    return 1 + count_in(content, "columns") + count_in(PyDict_GetItemString(content, "index"), "levels") +
           count_in(PyDict_GetItemString(content, "labels"), "levels");
}

static PyObject *unpack(struct decoder *decoder, const char *tag, PyObject *content)
{
    if (strcmp(tag, "array") != 0)
        decoder->columns += count_columns(content);
    if (decoder->columns > COLUMNS_MAX)
        return malformed("a message may hold at most 10,000 columns");
    return codec_unpack(&decoder->library, tag, content);
}

/* NumPy would take an array of objects inside another for a buffer, and give away their addresses. */
static PyObject *read_columns(struct decoder *decoder, const char *tag, yyjson_val *json)
{
    if (!decoder->frames)
        return PyErr_Format(PyExc_ValueError,
                            TAG_PREFIX "%s needs the option frames, and cannot be inside another", tag);
    decoder->frames = false;
    PyObject *content = decode(decoder, json);
    decoder->frames = true;
    PyObject *value = content ? unpack(decoder, tag, content) : NULL;
    if (content && !value)
        blame(tag);
    Py_XDECREF(content);
    return value;
}

static PyObject *read_array(struct decoder *decoder, yyjson_val *json)
{
    return read_columns(decoder, "array", json);
}

static PyObject *read_series(struct decoder *decoder, yyjson_val *json)
{
    return read_columns(decoder, "series", json);
}

static PyObject *read_frame(struct decoder *decoder, yyjson_val *json)
{
    return read_columns(decoder, "frame", json);
}

/* ---- Tags ---- */

enum { STRING = 1 << YYJSON_TYPE_STR, ARRAY = 1 << YYJSON_TYPE_ARR, OBJECT = 1 << YYJSON_TYPE_OBJ };

static const struct tag {
    const char *name;
    unsigned content; /* the JSON types that it may hold */
    PyObject *(*read)(struct decoder *decoder, yyjson_val *content);
    PyObject *(*convert)(struct decoder *decoder, PyObject *content);
} tags[] = {
    {"tuple", ARRAY, read_tuple, NULL},
    {"dict", ARRAY, read_dict, NULL},
    {"set", ARRAY, read_set, NULL},
    {"frozenset", ARRAY, read_frozenset, NULL},
    {"bytes", STRING, NULL, to_bytes},
    {"bytearray", STRING, NULL, to_bytearray},
    {"str", STRING, NULL, to_str},
    {"int", STRING, NULL, to_int},
    {"float", STRING, NULL, to_float},
    {"decimal", STRING, NULL, to_decimal},
    {"datetime", STRING | OBJECT, NULL, to_datetime},
    {"date", STRING, NULL, to_date},
    {"time", STRING | OBJECT, NULL, to_time},
    {"timedelta", ARRAY, NULL, to_timedelta},
    {"array", OBJECT, read_array, NULL},
    {"series", OBJECT, read_series, NULL},
    {"frame", OBJECT, read_frame, NULL},
};

static PyObject *decode_content(struct decoder *decoder, const struct tag *tag, yyjson_val *json)
{
    if (!(tag->content & 1U << unsafe_yyjson_get_type(json)))
        return PyErr_Format(PyExc_ValueError, TAG_PREFIX "%s cannot hold a JSON %s", tag->name,
                            yyjson_get_type_desc(json));
    PyObject *content = tag->read ? tag->read(decoder, json) : decode(decoder, json);
    if (!content && !PyErr_ExceptionMatches(PyExc_ValueError))
        blame(tag->name);
    if (!content || tag->read)
        return content;
    PyObject *value = tag->convert(decoder, content);
    Py_DECREF(content);
    if (!value)
        blame(tag->name);
    return value;
}

static bool is_tagged(yyjson_val *object)
{
    return unsafe_yyjson_get_len(object) == 1 &&
           strncmp(unsafe_yyjson_get_str(object + 1), TAG_PREFIX, sizeof TAG_PREFIX - 1) == 0;
}

static PyObject *decode_tagged(struct decoder *decoder, yyjson_val *object)
{
    yyjson_val *key = unsafe_yyjson_get_first(object);
    const char *name = unsafe_yyjson_get_str(key) + sizeof TAG_PREFIX - 1;
    size_t size = unsafe_yyjson_get_len(key) - (sizeof TAG_PREFIX - 1);
    for (const struct tag *tag = tags; tag < tags + COUNT(tags); tag++)
        if (strlen(tag->name) == size && memcmp(tag->name, name, size) == 0)
            return decode_content(decoder, tag, key + 1);
    return PyErr_Format(PyExc_ValueError,
                        "unknown tag " TAG_PREFIX "%.40s; write such an object as a $py:dict", name);
}

static PyObject *decode_container(struct decoder *decoder, yyjson_val *json)
{
    if (decoder->depth == DECODE_DEPTH_MAX)
        return malformed("a value is nested more than 1000 deep");
    decoder->depth++;
    PyObject *value;
    if (unsafe_yyjson_is_arr(json))
        value = decode_sequence(decoder, json, PyList_New, PyList_SetItem);
    else
        value = is_tagged(json) ? decode_tagged(decoder, json) : decode_object(decoder, json);
    decoder->depth--;
    return value;
}

static PyObject *decode(struct decoder *decoder, yyjson_val *json)
{
    decoder->weight++;
    switch (unsafe_yyjson_get_type(json)) {
    case YYJSON_TYPE_STR:
        return decode_string(decoder, json);
    case YYJSON_TYPE_NUM:
        return decode_number(json);
    case YYJSON_TYPE_RAW:
        return decode_big_number(decoder, json);
    case YYJSON_TYPE_BOOL:
        return Py_NewRef(unsafe_yyjson_get_bool(json) ? Py_True : Py_False);
    case YYJSON_TYPE_ARR:
    case YYJSON_TYPE_OBJ:
        return decode_container(decoder, json);
    default:
        Py_RETURN_NONE;
    }
}

PyObject *codec_decode_value(yyjson_val *value, bool frames)
{
    if (!value)
        return malformed("a value is missing");
    struct decoder decoder = {.slack = COLLISION_SLACK, .frames = frames};
    PyObject *decoded = decode(&decoder, value);
    for (size_t i = 0; decoder.names && i < NAMES; i++)
        Py_XDECREF(decoder.names[i].string);
    PyMem_Free(decoder.names);
    codec_library_clear(&decoder.library);
    return decoded;
}

PyObject *codec_decode(const char *json, size_t size, bool frames)
{
    char pool[SMALL_POOL];
    yyjson_alc small;
    bool fits = size < sizeof pool && yyjson_read_max_memory_usage(size, CODEC_READ_FLAGS) <= sizeof pool &&
                yyjson_alc_pool_init(&small, pool, sizeof pool);
    yyjson_read_err error;
    yyjson_doc *doc = yyjson_read_opts((char *)json, size, CODEC_READ_FLAGS, fits ? &small : NULL, &error);
    if (!doc && error.code == YYJSON_READ_ERROR_MEMORY_ALLOCATION)
        return PyErr_NoMemory();
    if (!doc)
        return PyErr_Format(PyExc_ValueError, "not JSON: %s at byte %zu", error.msg, error.pos);
    PyObject *value = codec_decode_value(yyjson_doc_get_root(doc), frames);
    yyjson_doc_free(doc);
    return value;
}
