/* A turn's reply, `[status, value]`. There has to be one whatever the program has done: its value may be
 * unable to cross, and it may have used up the memory or broken the library. */
#include "guest.h"

/* ---- Memory set aside for when there is no more ---- */

enum { RAISING_SIZE = 256 << 10, REPORTING_SIZE = 2 << 20 };

static void *for_raising, *for_reporting;

/* Sets aside again whatever has been spent, if there is room. */
static void reserve_fill(void)
{
    if (!for_reporting)
        for_reporting = malloc(REPORTING_SIZE);
    if (!for_raising)
        for_raising = malloc(RAISING_SIZE);
}

/* Whether even a small allocation has failed since then. */
static bool reserve_was_needed(void)
{
    return !for_raising;
}

/* Makes room for reporting a MemoryError. */
static void reserve_spend(void)
{
    free(for_reporting);
    for_reporting = NULL;
}

/* The request still fails, but its MemoryError has room for a traceback, and a handler has room to run. */
static void *checked(void *block, size_t size)
{
    if (!block && size < RAISING_SIZE) {
        free(for_raising);
        for_raising = NULL;
    }
    return block;
}

static void *allocate(void *Py_UNUSED(context), size_t size)
{
    return checked(malloc(size ? size : 1), size);
}

static void *allocate_zeros(void *Py_UNUSED(context), size_t count, size_t size)
{
    size_t total = count * size; /* CPython has checked that it fits */
    return checked(calloc(total ? total : 1, 1), total);
}

static void *reallocate(void *Py_UNUSED(context), void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1), size);
}

void reserve_init(void)
{
    PyMemAllocatorEx raw;
    PyMem_GetAllocator(PYMEM_DOMAIN_RAW, &raw);
    raw.malloc = allocate;
    raw.calloc = allocate_zeros;
    raw.realloc = reallocate;
    PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &raw);
    reserve_fill();
}

/* ---- The repr of a value that cannot cross ---- */

/* The value may be huge, very deep, or the same list a billion times over. So containers are
 * written piece by piece, and the writing stops as soon as there is enough. */

enum { DEEPEST = 100, REPR_SHORTEST = 4, REPR_LONGEST = 10000, TRIAL_BYTES = 1 << 16 };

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

/* Whether the exception that is set comes of a value's size, depth or cycles. */
static bool repr_is_too_much(void)
{
    return PyErr_ExceptionMatches(PyExc_ValueError) || PyErr_ExceptionMatches(PyExc_RecursionError) ||
           PyErr_ExceptionMatches(PyExc_MemoryError);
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

/* NumPy shows only the corners of a large array. */
static bool is_array(PyTypeObject *type)
{
    for (; type; type = type->tp_base)
        if (strcmp(type->tp_name, "numpy.ndarray") == 0)
            return true;
    return false;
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
    bool is_sequence = PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_SEQUENCE) && !PyRange_Check(value) &&
                       !is_array(Py_TYPE(value));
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

/* The value's repr, or a start of it that is longer than REPR_LONGEST. */
static PyObject *repr_start(PyObject *value)
{
    PyObject *text = PyUnicode_New(0, 0);
    put_value(&text, value, NULL);
    return text;
}

/* `text`, or as much of it as leaves room for "..." after it. */
static PyObject *repr_cut(PyObject *text, Py_ssize_t longest)
{
    if (PyUnicode_GET_LENGTH(text) <= longest)
        return Py_NewRef(text);
    PyObject *start = PyUnicode_Substring(text, 0, longest - (Py_ssize_t)strlen("..."));
    if (start)
        put_ascii(&start, "...");
    return start;
}

PyObject *bounded_repr(PyObject *value)
{
    PyObject *text = repr_start(value);
    PyObject *shown = text ? repr_cut(text, REPR_LONGEST) : NULL;
    Py_XDECREF(text);
    return shown;
}

/* ---- The reply ---- */

enum { BRIEF_BYTES = 20000, STATUS_LIMIT = 1 << 20, REPORT_DEPTH = 1000 };

#define APPEND(text, literal) codec_append(text, literal, sizeof(literal) - 1)

void reply_free(void *reply)
{
    if (reply != guest.reply)
        free(reply);
}

static struct codec_text new_reply(size_t limit)
{
    return (struct codec_text){
        .data = guest.reply, .capacity = Py_MIN(SMALL_REPLY, limit), .limit = limit, .frames = guest.frames};
}

static uint64_t pack(struct codec_text *text, bool failed)
{
    if (!failed)
        return (uint64_t)text->size << 32 | (uintptr_t)text->data;
    codec_text_clear(text);
    return 0;
}

/* The value is encoded first, so that the limit is on it alone. */
static uint64_t encode_after(const char *opening, PyObject *value, size_t limit)
{
    struct codec_text text = new_reply(Py_MIN(guest.message_limit, limit));
    if (codec_encode(&text, value, "value") < 0)
        return pack(&text, true);
    size_t value_size = text.size;
    size_t opening_size = strlen(opening);
    text.limit += opening_size + 1;
    if (codec_append(&text, opening, opening_size) < 0 || APPEND(&text, "]") < 0)
        return pack(&text, true);
    memmove(text.data + opening_size, text.data, value_size);
    memcpy(text.data, opening, opening_size); // NOLINT(bugprone-not-null-terminated-result): it has a length
    return pack(&text, false);
}

/* Under a small `message` limit, the repr is halved until it fits. */
static uint64_t encode_repr(PyObject *value)
{
    PyObject *text =
        guest.returns == RETURNS_VALUE ? repr_start(value) : call_python("displays", "text", "(O)", value);
    uint64_t reply = 0;
    for (Py_ssize_t longest = REPR_LONGEST; text && !reply && longest >= REPR_SHORTEST; longest /= 2) {
        PyErr_Clear();
        PyObject *shown = repr_cut(text, longest);
        reply = shown ? encode_after("[{\"repr\":true},", shown, SIZE_MAX) : 0;
        Py_XDECREF(shown);
    }
    Py_XDECREF(text);
    return reply;
}

/* Returns 0 with no exception set if the value is to be given as its repr. */
static uint64_t encode_whole(PyObject *value)
{
    bool is_bounded = guest.returns == RETURNS_BRIEF && !PyUnicode_Check(value);
    PyObject *is_brief = is_bounded ? call_python("displays", "is_brief", "(O)", value) : Py_True;
    uint64_t reply =
        Py_IsTrue(is_brief) ? encode_after("[{},", value, is_bounded ? BRIEF_BYTES : SIZE_MAX) : 0;
    Py_XDECREF(is_brief);
    if (!reply && (PyErr_ExceptionMatches(PyExc_TypeError) || repr_is_too_much()))
        PyErr_Clear();
    return reply;
}

uint64_t reply_value(PyObject *value)
{
    if (guest.returns == RETURNS_NOTHING || guest.is_silenced)
        value = Py_None;
    if (guest.returns == RETURNS_DISPLAY && !Py_IsNone(value)) {
        PyObject *is_shown = call_python("displays", "display_if_rich", "(O)", value); /* an immortal bool */
        if (!is_shown)
            return 0;
        value = Py_IsTrue(is_shown) ? Py_None : value;
    }
    bool is_text = (guest.returns == RETURNS_TEXT || guest.returns == RETURNS_DISPLAY) && !Py_IsNone(value);
    uint64_t reply = is_text ? 0 : encode_whole(value);
    if (!reply && !PyErr_Occurred())
        reply = encode_repr(value);
    if (reply)
        reserve_fill();
    return reply;
}

/* Returns (type, message, traceback, exit code or None), whatever the program has done to the interpreter. */
static PyObject *describe(PyObject *error)
{
    int depth = Py_GetRecursionLimit();
    Py_SetRecursionLimit(Py_MAX(depth, REPORT_DEPTH));
    PyObject *parts = call_python("errors", "describe", "(O)", error);
    Py_SetRecursionLimit(depth);
    if (parts)
        return parts;
    PyErr_Clear();
    PyObject *message = PyObject_Str(error);
    PyErr_Clear();
    const char *type = _PyType_Name(Py_TYPE(error));
    parts = Py_BuildValue("(NNNO)", PyUnicode_FromFormat("%.200s", type),
                          PyUnicode_FromFormat("%.9999V", message, ""),
                          PyUnicode_FromFormat("%.200s: %.9999V\n", type, message, ""), Py_None);
    Py_XDECREF(message);
    return parts;
}

/* Only a session's turn is ever replayed after it has failed. */
static bool put_place(struct codec_text *text, PyObject *error)
{
    PyObject *found = guest.turn ? call_python("stopping", "locate", "(O)", error) : NULL;
    PyObject *place;
    PyObject *cause;
    bool has_place = found && PyTuple_Check(found) && PyArg_ParseTuple(found, "UU", &place, &cause);
    PyErr_Clear();
    bool done = !has_place || (APPEND(text, ",\"place\":") == 0 && codec_encode_text(text, place) == 0 &&
                               APPEND(text, ",\"cause\":") == 0 && codec_encode_text(text, cause) == 0);
    Py_XDECREF(found);
    return done;
}

static bool put_status(struct codec_text *text, PyObject *error, PyObject *parts, bool out_of_memory)
{
    PyObject *type;
    PyObject *message;
    PyObject *traceback;
    PyObject *code;
    return PyArg_ParseTuple(parts, "UUUO", &type, &message, &traceback, &code) &&
           APPEND(text, "[{\"type\":") == 0 && codec_encode_text(text, type) == 0 &&
           APPEND(text, ",\"message\":") == 0 && codec_encode_text(text, message) == 0 &&
           APPEND(text, ",\"traceback\":") == 0 && codec_encode_text(text, traceback) == 0 &&
           (Py_IsNone(code) || (APPEND(text, ",\"exit\":") == 0 && codec_encode(text, code, "exit") == 0)) &&
           (out_of_memory ? APPEND(text, ",\"memory\":true") == 0 : put_place(text, error)) &&
           APPEND(text, "},null]") == 0;
}

/* The parser reports deep nesting as a MemoryError too, with a message. */
static bool is_out_of_memory(PyObject *error)
{
    if (!PyErr_GivenExceptionMatches(error, PyExc_MemoryError))
        return false;
    PyObject *args = ((PyBaseExceptionObject *)error)->args;
    PyObject *first = args && PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : Py_None;
    return !PyUnicode_Check(first) ||
           !PyUnicode_EqualToUTF8(first, "Parser stack overflowed - Python source too complex to parse");
}

static uint64_t report(PyObject *error)
{
    bool out_of_memory = is_out_of_memory(error);
    if (out_of_memory)
        reserve_spend();
    struct codec_text text = new_reply(STATUS_LIMIT);
    PyObject *parts = describe(error);
    uint64_t reply = pack(&text, !parts || !put_status(&text, error, parts, out_of_memory));
    Py_XDECREF(parts);
    PyErr_Clear();
    return reply;
}

uint64_t reply_error(PyObject *error)
{
    /* CPython can lose a MemoryError while it unwinds, and then complains that there is no exception. */
    if (reserve_was_needed() && Py_IS_TYPE(error, (PyTypeObject *)PyExc_SystemError)) {
        PyErr_NoMemory();
        PyObject *lost = PyErr_GetRaisedException();
        PyObject *place = PyException_GetTraceback(error);
        PyException_SetTraceback(lost, place ? place : Py_None);
        Py_XDECREF(place);
        uint64_t reply = report(lost);
        Py_DECREF(lost);
        return reply;
    }
    return report(error);
}
