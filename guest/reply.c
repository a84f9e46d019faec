/* A turn's reply: `[status, value]`. */
#include "guest.h"

enum { STATUS_LIMIT = 1 << 20, REPORT_DEPTH = 1000 };

#define APPEND(text, literal) codec_append(text, literal, sizeof(literal) - 1)

void reply_free(void *reply)
{
    if (reply != guest.reply)
        free(reply);
}

static struct codec_text new_reply(size_t limit)
{
    return (struct codec_text){.data = guest.reply, .capacity = Py_MIN(SMALL_REPLY, limit), .limit = limit};
}

static uint64_t pack(struct codec_text *text, bool failed)
{
    if (!failed)
        return (uint64_t)text->size << 32 | (uintptr_t)text->data;
    codec_text_clear(text);
    return 0;
}

/* The value is encoded first, so that the limit is on it alone. */
static uint64_t encode_after(const char *opening, PyObject *value)
{
    struct codec_text text = new_reply(guest.message_limit);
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
    PyObject *text = repr_start(value);
    uint64_t reply = 0;
    for (Py_ssize_t longest = REPR_LONGEST; text && !reply && longest >= REPR_SHORTEST; longest /= 2) {
        PyErr_Clear();
        PyObject *shown = repr_cut(text, longest);
        reply = shown ? encode_after("[{\"repr\":true},", shown) : 0;
        Py_XDECREF(shown);
    }
    Py_XDECREF(text);
    return reply;
}

uint64_t reply_value(PyObject *value)
{
    uint64_t reply = encode_after("[{},", value);
    if (!reply && (PyErr_ExceptionMatches(PyExc_TypeError) || repr_is_too_much())) {
        PyErr_Clear();
        reply = encode_repr(value);
    }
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

static bool put_status(struct codec_text *text, PyObject *parts, bool out_of_memory)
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
           (!out_of_memory || APPEND(text, ",\"memory\":true") == 0) && APPEND(text, "},null]") == 0;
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
    uint64_t reply = pack(&text, !parts || !put_status(&text, parts, out_of_memory));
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
