/* Gives the host a digest of each of the program's globals, by which a replay under another image is checked.
 * It writes nothing in the heap and runs no Python: no journal records it, so it must leave no trace, and the
 * program may be in the middle of a tool call. Saved state holds these digests, so the way that they are made
 * must never change. */
#include "guest.h"

#define _PY_DATETIME_IMPL // NOLINT: only its structs are wanted
#include <datetime.h>
#include <pycore_dict.h>
#include <pycore_long.h>
#include <pycore_moduleobject.h>
#include <pycore_object.h>
#include <pycore_setobject.h>

SPINE(note) int32_t spine_note(const char *name, size_t size, uint64_t digest);

enum {
    /* A step is one object, or STEP_BYTES of text. Each global may take half of the steps that are left. */
    ALL_STEPS = 1 << 24,
    LEAST_STEPS = 256,
    STEP_BYTES = 8,
    GAPS_PER_STEP = 8,
    DEEPEST = 64,
    DEEPEST_INSTANCE = 2,  /* objects that point at each other would otherwise take all of the steps */
    IMAGE_STEPS = 1 << 16, /* a larger global of the image is not walked while it has its name */
    NAME_CHARACTERS = 48,
    ADDRESS_DIGITS = 8,
    AS_IN_IMAGE = 1, /* the lowest bit of a global's digest */
};

enum kind {
    OPAQUE = 1,
    TOO_LARGE,
    CYCLE,
    NONE,
    BOOL,
    INT,
    FLOAT,
    TEXT,
    BYTES,
    LIST,
    TUPLE,
    DICT,
    SET,
    INSTANCE,
    TIME,
    DECIMAL,
    MODULE
};

/* A container that is being walked, inside those of `outer`. */
struct walk {
    const struct walk *outer;
    PyObject *value;
    unsigned depth, instances;
    int64_t *steps; /* left for this global */
};

static uint64_t digest_of(PyObject *value, const struct walk *outer);

/* ---- Numbers, text and containers ---- */

static uint64_t mix(uint64_t digest, uint64_t number)
{
    digest = (digest ^ number) * 0x9e3779b97f4a7c15;
    return (digest ^ digest >> 29) * 0xbf58476d1ce4e5b9 + 1;
}

/* The length of the address that follows the "x" at `x`, as the host knows one; or 0. */
static Py_ssize_t address_after(int width, const void *data, Py_ssize_t length, Py_ssize_t x)
{
    static const char before[] = " at 0";
    Py_ssize_t start = x - (Py_ssize_t)strlen(before);
    for (Py_ssize_t i = 0; before[i]; i++)
        if (start < 0 || PyUnicode_READ(width, data, start + i) != (Py_UCS4)before[i])
            return 0;
    for (Py_ssize_t count = 0; count <= ADDRESS_DIGITS && x + 1 + count < length; count++) {
        Py_UCS4 character = PyUnicode_READ(width, data, x + 1 + count);
        if (character >= 0x80 || !Py_ISXDIGIT(character))
            return character == '>' || character == ',' || character == ';' ? count : 0;
    }
    return 0;
}

static uint64_t digest_text(enum kind kind, int width, const void *data, Py_ssize_t length, int64_t *steps)
{
    uint64_t digest = kind;
    *steps -= length / STEP_BYTES;
    for (Py_ssize_t i = 0; i < length && *steps >= 0; i++) {
        Py_UCS4 character = PyUnicode_READ(width, data, i);
        digest = (digest ^ character) * 0x100000001b3;
        if (character == 'x')
            i += address_after(width, data, length, i);
    }
    return mix(digest, 0);
}

static uint64_t digest_integer(PyLongObject *value, int64_t *steps)
{
    uint64_t digest = mix(INT, _PyLong_IsNegative(value));
    *steps -= _PyLong_DigitCount(value) / 2;
    for (Py_ssize_t i = 0; i < _PyLong_DigitCount(value) && *steps >= 0; i++)
        digest = mix(digest, value->long_value.ob_digit[i]);
    return digest;
}

static uint64_t mix_float(uint64_t digest, double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return mix(digest, isnan(value) ? UINT64_MAX : bits);
}

static uint64_t digest_sequence(const struct walk *walk)
{
    uint64_t digest = PyList_Check(walk->value) ? LIST : TUPLE;
    for (Py_ssize_t i = 0; i < Py_SIZE(walk->value) && *walk->steps >= 0; i++)
        digest = mix(digest, digest_of(PySequence_Fast_ITEMS(walk->value)[i], walk));
    return digest;
}

/* A table may be nearly all removed entries, and passing those takes time too. */
static void count_gaps(PyObject *dict, int64_t *steps)
{
    *steps -= dict ? ((PyDictObject *)dict)->ma_keys->dk_nentries / GAPS_PER_STEP : 0;
}

static uint64_t digest_dict(const struct walk *walk)
{
    uint64_t digest = DICT;
    count_gaps(walk->value, walk->steps);
    PyObject *key;
    PyObject *value;
    for (Py_ssize_t at = 0; *walk->steps >= 0 && PyDict_Next(walk->value, &at, &key, &value);)
        digest = mix(mix(digest, digest_of(key, walk)), digest_of(value, walk));
    return digest;
}

/* A set has no order to keep. */
static uint64_t digest_set(const struct walk *walk)
{
    uint64_t sum = 0;
    PyObject *member;
    Py_hash_t hash;
    *walk->steps -= ((PySetObject *)walk->value)->mask / GAPS_PER_STEP;
    for (Py_ssize_t at = 0; *walk->steps >= 0 && _PySet_NextEntry(walk->value, &at, &member, &hash);)
        sum += mix(SET, digest_of(member, walk));
    return mix(SET, sum);
}

/* ---- Objects ---- */

static bool is_text(PyObject *value, const char *text)
{
    return value && PyUnicode_Check(value) && PyUnicode_EqualToUTF8(value, text);
}

/* For a class that is written in Python. */
static bool is_from(PyTypeObject *type, const char *module)
{
    return PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
           is_text(PyDict_GetItemWithError(type->tp_dict, &_Py_ID(__module__)), module);
}

static bool is_named(PyTypeObject *type, const char *name)
{
    return strcmp(type->tp_name, name) == 0;
}

/* The library keeps its own affairs in attributes whose names start with an underscore. These few are values.
 */
static bool is_public(PyObject *name)
{
    return PyUnicode_Check(name) &&
           (PyUnicode_READ_CHAR(name, 0) != '_' || is_text(name, "_value_") || is_text(name, "_numerator") ||
            is_text(name, "_denominator") || is_text(name, "_raw_paths"));
}

/* Methods and the like count for nothing, since a library may give a class others. */
static uint64_t digest_attribute(PyObject *name, PyObject *value, const struct walk *walk)
{
    --*walk->steps;
    uint64_t digest = value && is_public(name) ? digest_of(value, walk) : OPAQUE;
    return digest == OPAQUE ? 0 : mix(digest_of(name, walk), digest);
}

static uint64_t digest_attributes(PyObject *dict, const struct walk *walk)
{
    uint64_t sum = 0;
    PyObject *name;
    PyObject *value;
    count_gaps(dict, walk->steps);
    for (Py_ssize_t at = 0; dict && *walk->steps >= 0 && PyDict_Next(dict, &at, &name, &value);)
        sum += digest_attribute(name, value, walk);
    return sum;
}

/* They lie behind the object or in a dict, whichever CPython has chosen. */
static uint64_t digest_own_attributes(const struct walk *walk)
{
    PyTypeObject *type = Py_TYPE(walk->value);
    if (!PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT))
        return type->tp_dictoffset > 0
                   ? digest_attributes(*(PyObject **)((char *)walk->value + type->tp_dictoffset), walk)
                   : 0;
    PyObject *dict = (PyObject *)_PyObject_GetManagedDict(walk->value);
    if (dict || !PyType_HasFeature(type, Py_TPFLAGS_INLINE_VALUES) ||
        !_PyObject_InlineValues(walk->value)->valid)
        return digest_attributes(dict, walk);
    uint64_t sum = 0;
    PyDictKeysObject *names = ((PyHeapTypeObject *)type)->ht_cached_keys;
    PyDictValues *values = _PyObject_InlineValues(walk->value);
    for (Py_ssize_t i = 0; i < Py_MIN(names->dk_nentries, values->capacity); i++)
        if (values->values[i])
            sum += digest_attribute(DK_UNICODE_ENTRIES(names)[i].me_key, values->values[i], walk);
    return sum;
}

static uint64_t digest_slots(const struct walk *walk)
{
    uint64_t sum = 0;
    for (PyTypeObject *type = Py_TYPE(walk->value); PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE);
         type = type->tp_base) {
        PyObject *names = ((PyHeapTypeObject *)type)->ht_slots;
        for (Py_ssize_t i = 0; names && i < Py_SIZE(type); i++)
            sum += digest_attribute(PyTuple_GET_ITEM(names, i),
                                    *(PyObject **)((char *)walk->value + type->tp_members[i].offset), walk);
    }
    return sum;
}

static bool has_plain_attributes(PyTypeObject *type)
{
    return is_from(type, "__main__") || is_from(type, "uuid") || is_from(type, "fractions") ||
           is_named(type, "PosixPath") || is_named(type, "PurePosixPath") ||
           is_named(type, "types.SimpleNamespace");
}

struct members {
    const struct walk *walk;
    uint64_t digest;
};

static int add_member(PyObject *member, void *context)
{
    struct members *members = context;
    if (!PyType_Check(member))
        members->digest = mix(members->digest, digest_of(member, members->walk));
    return *members->walk->steps < 0;
}

/* As in CPython's _decimal.c, and in mpdecimal.h for 32 bits. */
struct decimal {
    PyObject base;
    Py_hash_t hash;
    uint8_t flags;
    int32_t exponent, digits, length, allocated;
    const uint32_t *words;
};

static uint64_t digest_decimal(const struct decimal *number, int64_t *steps)
{
    enum { SIGN_AND_KIND = 15 };
    uint64_t digest = mix(mix(DECIMAL, number->flags & SIGN_AND_KIND), (uint32_t)number->exponent);
    for (int32_t i = 0; i < number->length && --*steps >= 0; i++)
        digest = mix(digest, number->words[i]);
    return digest;
}

/* The library's values that are written in C. */
static uint64_t digest_native(const struct walk *walk)
{
    PyObject *value = walk->value;
    PyTypeObject *type = Py_TYPE(value);
    if (is_named(type, "datetime.datetime"))
        return digest_text(TIME, 1, ((PyDateTime_DateTime *)value)->data, _PyDateTime_DATETIME_DATASIZE,
                           walk->steps);
    if (is_named(type, "datetime.date"))
        return digest_text(TIME, 1, ((PyDateTime_Date *)value)->data, _PyDateTime_DATE_DATASIZE, walk->steps);
    if (is_named(type, "datetime.time"))
        return digest_text(TIME, 1, ((PyDateTime_Time *)value)->data, _PyDateTime_TIME_DATASIZE, walk->steps);
    if (is_named(type, "datetime.timedelta"))
        return mix(mix(mix(TIME, (uint32_t)PyDateTime_DELTA_GET_DAYS(value)),
                       (uint32_t)PyDateTime_DELTA_GET_SECONDS(value)),
                   (uint32_t)PyDateTime_DELTA_GET_MICROSECONDS(value));
    if (is_named(type, "decimal.Decimal"))
        return digest_decimal((const struct decimal *)value, walk->steps);
    if (PyModule_CheckExact(value))
        return mix(MODULE,
                   digest_of(PyDict_GetItemWithError(_PyModule_GetDict(value), &_Py_ID(__name__)), walk));
    if (!is_named(type, "collections.deque"))
        return OPAQUE;
    struct members members = {walk, LIST};
    type->tp_traverse(value, add_member, &members);
    return members.digest;
}

static uint64_t digest_object(struct walk *walk)
{
    PyTypeObject *type = Py_TYPE(walk->value);
    bool is_class = PyType_Check(walk->value);
    if (is_class ? !is_from((PyTypeObject *)walk->value, "__main__") : !has_plain_attributes(type))
        /* A program can give its class any name, but cannot make it immutable. */
        return PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) ? digest_native(walk) : OPAQUE;
    if ((is_class || is_from(type, "__main__")) && ++walk->instances > DEEPEST_INSTANCE)
        return OPAQUE;
    return mix(INSTANCE, is_class ? digest_attributes(((PyTypeObject *)walk->value)->tp_dict, walk)
                                  : digest_own_attributes(walk) + digest_slots(walk));
}

/* ---- Any value ---- */

static uint64_t digest_container(PyObject *value, const struct walk *outer)
{
    struct walk walk = {outer, value, outer->depth + 1, outer->instances, outer->steps};
    for (const struct walk *each = outer; each; each = each->outer)
        if (each->value == value)
            return CYCLE;
    *walk.steps -= walk.depth / 16;
    if (walk.depth > DEEPEST)
        return OPAQUE;
    if (PyList_Check(value) || PyTuple_Check(value))
        return digest_sequence(&walk);
    if (PyDict_Check(value))
        return digest_dict(&walk);
    return PyAnySet_Check(value) ? digest_set(&walk) : digest_object(&walk);
}

static uint64_t digest_of(PyObject *value, const struct walk *outer)
{
    --*outer->steps;
    if (!value || Py_IsNone(value))
        return NONE;
    if (PyBool_Check(value))
        return mix(BOOL, Py_IsTrue(value));
    if (PyLong_Check(value))
        return digest_integer((PyLongObject *)value, outer->steps);
    if (PyUnicode_Check(value))
        return digest_text(TEXT, PyUnicode_KIND(value), PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value),
                           outer->steps);
    if (PyBytes_Check(value))
        return digest_text(BYTES, 1, PyBytes_AS_STRING(value), Py_SIZE(value), outer->steps);
    if (PyFloat_Check(value))
        return mix_float(FLOAT, PyFloat_AS_DOUBLE(value));
    if (PyComplex_CheckExact(value))
        return mix_float(mix_float(FLOAT, PyComplex_RealAsDouble(value)), PyComplex_ImagAsDouble(value));
    if (PyByteArray_CheckExact(value))
        return digest_text(BYTES, 1, PyByteArray_AS_STRING(value), Py_SIZE(value), outer->steps);
    return digest_container(value, outer);
}

/* ---- Globals ---- */

/* PyUnicode_AsUTF8 would allocate. */
static void note(PyObject *name, uint64_t digest)
{
    char text[4 * NAME_CHARACTERS];
    size_t size = 0;
    for (Py_ssize_t i = 0; i < Py_MIN(PyUnicode_GET_LENGTH(name), NAME_CHARACTERS); i++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(name, i);
        int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
        text[size++] = (char)((more ? 0xff80 >> more : 0) | character >> 6 * more);
        while (more--)
            text[size++] = (char)(0x80 | (character >> 6 * more & 0x3f));
    }
    spine_note(text, size, digest);
}

/* Python keeps its own affairs under names with two underscores. */
static bool is_programs_name(PyObject *name)
{
    return PyUnicode_CheckExact(name) && PyUnicode_GET_LENGTH(name) &&
           (PyUnicode_READ_CHAR(name, 0) != '_' || PyUnicode_READ_CHAR(name, 1) != '_');
}

/* Takes the steps that it uses off `*left`. */
static uint64_t digest_global(PyObject *value, int64_t granted, int64_t *left)
{
    int64_t steps = granted;
    uint64_t digest = digest_of(value, &(struct walk){.value = guest.namespace, .steps = &steps});
    *left -= granted - Py_MAX(steps, 0);
    return (steps < 0 ? TOO_LARGE : digest) << 1;
}

/* For each global of the image, by name: its value and its digest. */
static PyObject *image_globals;

int summary_init(void)
{
    int64_t left = 0;
    PyObject *name;
    PyObject *value;
    image_globals = PyDict_New();
    for (Py_ssize_t at = 0; image_globals && PyDict_Next(guest.namespace, &at, &name, &value);) {
        PyObject *pair = Py_BuildValue("(OK)", value, digest_global(value, IMAGE_STEPS, &left));
        if (!pair || PyDict_SetItem(image_globals, name, pair) < 0)
            return -1;
    }
    return image_globals ? 0 : -1;
}

void summary_give(void)
{
    int64_t left = ALL_STEPS;
    PyObject *name;
    PyObject *value;
    for (Py_ssize_t at = 0; PyDict_Next(guest.namespace, &at, &name, &value);) {
        if (!is_programs_name(name))
            continue;
        PyObject *pair = PyDict_GetItemWithError(image_globals, name);
        bool is_images = pair && PyTuple_GET_ITEM(pair, 0) == value;
        uint64_t first = is_images ? PyLong_AsUnsignedLongLongMask(PyTuple_GET_ITEM(pair, 1)) : 0;
        uint64_t digest =
            first == TOO_LARGE << 1 ? first : digest_global(value, Py_MAX(left / 2, LEAST_STEPS), &left);
        note(name, is_images && digest == first ? digest | AS_IN_IMAGE : digest);
    }
}
