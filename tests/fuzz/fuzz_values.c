/* The value decoder, in an embedded Python. Any text is refused with a ValueError, or is a value that
 * crosses. */
#include "codec.h"
#include "target.h"

FUZZ_SET_UP
{
    assert_ok(setenv("PYTHONHOME", PYTHON_HOME, true) || setenv("PYTHONMALLOC", "malloc", true));
    Py_InitializeEx(false);
}

static size_t encoded_size(PyObject *value, PyObject **again)
{
    struct codec_text text = {.limit = 1 << 26};
    *again = codec_encode(&text, value, "value") == 0 ? codec_decode(text.data, text.size, false) : NULL;
    if (!*again)
        PyErr_Print();
    assert_non_null(*again);
    size_t size = text.size;
    codec_text_clear(&text);
    return size;
}

FUZZ_TARGET
{
    PyObject *values[3] = {codec_decode(input.data, input.size, false)};
    if (!values[0]) {
        bool is_refusal = PyErr_ExceptionMatches(PyExc_ValueError);
        is_refusal ? PyErr_Clear() : PyErr_Print();
        assert_true(is_refusal);
        return;
    }
    assert_null(PyErr_Occurred());
    /* Only sizes are compared, since a set's order may change and NaN equals nothing. */
    size_t size = encoded_size(values[0], &values[1]);
    assert_int_equal(encoded_size(values[1], &values[2]), size);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        Py_DecRef(values[i]);
}
