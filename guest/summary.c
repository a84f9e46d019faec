/* Gives the host a digest of each of the program's globals, by which a replay under another image is checked.
 * It writes nothing in the heap and runs no Python: no journal records it, so it must leave no trace, and it
 * may be looking at a copy of a guest that was in the middle of a call. Saved state holds these digests, so
 * the way that they are made must never change. */
#include "guest.h"

#include <pycore_dict.h>
#include <pycore_long.h>
#include <pycore_object.h>
#include <pycore_setobject.h>

SPINE(note) int32_t spine_note(const char *name, size_t size, uint64_t digest);

enum {
    /* A step is one object, or STEP_BYTES of text. Each global may take half of the steps that are left. */
    ALL_STEPS = 1 << 25,
    LEAST_STEPS = 256,
    STEP_BYTES = 8,
    DEEPEST = 64,
    DEEPEST_INSTANCE = 2, /* objects that point at each other would otherwise take all of the steps */
    NAME_CHARACTERS = 48,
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
    INSTANCE
};

/* A container that is being walked, inside those of `outer`. */
struct walk {
    const struct walk *outer;
    PyObject *value;
    unsigned depth, instances;
    int64_t *steps; /* left for this global */
};

static uint64_t digest_of(PyObject *value, const struct walk *outer);

static uint64_t mix(uint64_t digest, uint64_t number)
{
    digest = (digest ^ number) * 0x9e3779b97f4a7c15;
    return (digest ^ digest >> 29) * 0xbf58476d1ce4e5b9 + 1;
}

/* Leaves out the digits of each " at 0x...", as the host does. */
static uint64_t digest_text(enum kind kind, int width, const void *data, Py_ssize_t length, int64_t *steps)
{
    static const char before_address[] = " at 0x";
    uint64_t digest = kind;
    size_t matched = 0;
    *steps -= length / STEP_BYTES;
    for (Py_ssize_t i = 0; i < length && *steps >= 0; i++) {
        Py_UCS4 character = PyUnicode_READ(width, data, i);
        if (matched == strlen(before_address) && character < 0x80 && Py_ISXDIGIT(character))
            continue;
        bool goes_on = character && character == (Py_UCS4)before_address[matched];
        /* The mark's second space could also be its first. */
        matched = goes_on ? matched + 1 : character == ' ' ? 1 : matched == 4 && character == 'a' ? 2 : 0;
        digest = (digest ^ character) * 0x100000001b3;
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

static uint64_t digest_dict(const struct walk *walk)
{
    uint64_t digest = DICT;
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
    for (Py_ssize_t at = 0; *walk->steps >= 0 && _PySet_NextEntry(walk->value, &at, &member, &hash);)
        sum += mix(SET, digest_of(member, walk));
    return mix(SET, sum);
}

static bool is_of_the_program(PyTypeObject *type)
{
    PyObject *key;
    PyObject *value;
    for (Py_ssize_t at = 0; !_Py_IsImmortal(type) && PyDict_Next(type->tp_dict, &at, &key, &value);)
        if (key == &_Py_ID(__module__))
            return PyUnicode_Check(value) && PyUnicode_EqualToUTF8(value, "__main__");
    return false;
}

/* The library may keep its own affairs in an attribute whose name starts with an underscore. */
static uint64_t digest_attribute(PyObject *name, PyObject *value, const struct walk *walk)
{
    --*walk->steps;
    if (!value || !PyUnicode_Check(name) || PyUnicode_READ_CHAR(name, 0) == '_')
        return 0;
    return mix(digest_of(name, walk), digest_of(value, walk));
}

/* Its attributes lie behind it or in a dict, whichever CPython has chosen. */
static uint64_t digest_instance(const struct walk *walk)
{
    uint64_t sum = 0;
    PyTypeObject *type = Py_TYPE(walk->value);
    PyObject *dict = (PyObject *)_PyObject_GetManagedDict(walk->value);
    PyObject *name;
    PyObject *value;
    if (dict) {
        for (Py_ssize_t at = 0; *walk->steps >= 0 && PyDict_Next(dict, &at, &name, &value);)
            sum += digest_attribute(name, value, walk);
    } else if (PyType_HasFeature(type, Py_TPFLAGS_INLINE_VALUES) &&
               _PyObject_InlineValues(walk->value)->valid) {
        PyDictKeysObject *names = ((PyHeapTypeObject *)type)->ht_cached_keys;
        PyDictValues *values = _PyObject_InlineValues(walk->value);
        for (Py_ssize_t i = 0; i < Py_MIN(names->dk_nentries, values->capacity); i++)
            sum += values->values[i]
                       ? digest_attribute(DK_UNICODE_ENTRIES(names)[i].me_key, values->values[i], walk)
                       : 0;
    }
    return mix(INSTANCE, sum);
}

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
    if (PyAnySet_Check(value))
        return digest_set(&walk);
    bool is_instance = PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_MANAGED_DICT) &&
                       ++walk.instances <= DEEPEST_INSTANCE && is_of_the_program(Py_TYPE(value));
    return is_instance ? digest_instance(&walk) : OPAQUE;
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

/* Python keeps its own affairs under names with two underscores, and an image may have globals of its own. */
static bool is_programs_global(PyObject *name, PyObject *value)
{
    if (!PyUnicode_CheckExact(name) || PyUnicode_GET_LENGTH(name) == 0 ||
        (PyUnicode_READ_CHAR(name, 0) == '_' && PyUnicode_READ_CHAR(name, 1) == '_'))
        return false;
    return !_Py_IsImmortal(value) || PyDict_GetItemWithError(guest.image_globals, name) != value;
}

void summary_give(void)
{
    int64_t left = ALL_STEPS;
    PyObject *name;
    PyObject *value;
    for (Py_ssize_t at = 0; PyDict_Next(guest.namespace, &at, &name, &value);) {
        if (!is_programs_global(name, value))
            continue;
        int64_t granted = Py_MAX(left / 2, LEAST_STEPS);
        int64_t steps = granted;
        uint64_t digest = digest_of(value, &(struct walk){.value = guest.namespace, .steps = &steps});
        left -= granted - Py_MAX(steps, 0);
        note(name, steps < 0 ? TOO_LARGE : digest);
    }
}
