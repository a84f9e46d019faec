/* One turn, from request to reply. */
#include "guest.h"

#include <pycore_interp.h>
#include <pycore_pystate.h>

static PyObject *standard_output, *standard_error;

int turn_init(void)
{
    standard_output = Py_NewRef(PySys_GetObject("stdout"));
    standard_error = Py_NewRef(PySys_GetObject("stderr"));
    guest.name = PyUnicode_FromString("<program>");
    return guest.name ? PyDict_SetItemString(guest.namespace, "__file__", guest.name) : -1;
}

/* No Python starts with a backtick; a leading byte past ASCII may be a byte order mark. */
static bool needs_preparing(const struct request *request)
{
    const char *text = request->source;
    while (Py_ISSPACE(*text))
        text++;
    return request->is_file || *text == '`' || (*text == '~' && text[1] == '~') || (*text & 0x80) ||
           strlen(request->source) != request->source_size;
}

/* What a turn holds until its reply is made. */
struct turn {
    PyObject *prepared; /* the source, if it is not the request's own bytes */
    PyObject *code, *value, *error;
};

static PyObject *run_request(struct turn *turn, const char *bytes, size_t size)
{
    struct request request;
    if (request_apply(bytes, size, &request) < 0)
        return NULL;
    guest.source = request.source;
    guest.source_size = request.source_size;
    if (needs_preparing(&request)) {
        turn->prepared =
            call_python("source", "prepare", "(y#i)", guest.source, guest.source_size, request.is_file);
        if (!turn->prepared || !PyBytes_Check(turn->prepared))
            return NULL;
        guest.source = PyBytes_AS_STRING(turn->prepared);
        guest.source_size = (size_t)PyBytes_GET_SIZE(turn->prepared);
    }
    if (guest.scout)
        return call_python("scout", "run", "(y#OO)", guest.source, guest.source_size, guest.name,
                           guest.namespace);
    return program_run(&turn->code);
}

static bool is_clean_exit(PyObject *error)
{
    if (!PyObject_TypeCheck(error, (PyTypeObject *)PyExc_SystemExit))
        return false;
    PyObject *code = ((PySystemExitObject *)error)->code;
    return !code || Py_IsNone(code) || (PyLong_Check(code) && _PyLong_Sign(code) == 0);
}

/* Keeps the first failure of a turn. */
static void note_failure(struct turn *turn)
{
    PyObject *error = PyErr_GetRaisedException();
    if (turn->error)
        Py_XDECREF(error);
    else
        turn->error = error;
}

/* Runs the program and its threads, and leaves either a value or an error. */
static void run_to_end(struct turn *turn, const char *bytes, size_t size)
{
    turn->value = run_request(turn, bytes, size);
    note_failure(turn);
    if (PyList_GET_SIZE(guest.threads) && !guest.ending &&
        discard(call_python("threads", "run_waiting", "()")) < 0)
        note_failure(turn);
    if (guest.ending) {
        Py_CLEAR(turn->error);
        Py_XSETREF(turn->value, Py_None);
    } else if (turn->error && is_clean_exit(turn->error)) {
        Py_CLEAR(turn->error);
        Py_XSETREF(turn->value, program_result());
        note_failure(turn);
    }
}

/* Freeing the globals would cost every run, so only a program that may have a finalizer pays for it. */
static bool has_finalizers(void)
{
    return !guest.turn && guest.source && strstr(guest.source, "__del__");
}

static bool needs_close(void)
{
    PyInterpreterState *python = _PyInterpreterState_GET();
    return guest.needs_close || PyList_GET_SIZE(guest.files) || (python->atexit.ncallbacks && !guest.turn) ||
           has_finalizers() || PyDict_GetItem(python->sysdict, &_Py_ID(stdout)) != standard_output ||
           PyDict_GetItem(python->sysdict, &_Py_ID(stderr)) != standard_error;
}

static uint64_t conclude(struct turn *turn)
{
    uint64_t reply = turn->error ? 0 : reply_value(turn->value);
    Py_CLEAR(turn->value);
    note_failure(turn);
    if (turn->error)
        reply = reply_error(turn->error);
    bool succeeded = !turn->error && !guest.ending;
    Py_CLEAR(turn->error);
    if (!needs_close())
        return reply;

    guest.needs_close = false;
    if (discard(call_python("turn", "close", "(iii)", !guest.turn, succeeded, has_finalizers())) < 0) {
        note_failure(turn);
        if (succeeded && !guest.ending) {
            reply_free((void *)(uintptr_t)reply); // NOLINT(performance-no-int-to-ptr): the ABI packs it
            reply = reply_error(turn->error);
        }
        Py_CLEAR(turn->error);
    }
    return reply;
}

static bool may_run_again(PyObject *code)
{
    PyObject *constants = ((PyCodeObject *)code)->co_consts;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(constants); i++)
        if (PyCode_Check(PyTuple_GET_ITEM(constants, i)))
            return true;
    return Py_REFCNT(code) > 1;
}

/* Without the memory for it, later tracebacks only lack these lines. */
static void keep_source(void)
{
    PyObject *source = PyBytes_FromStringAndSize(guest.source, (Py_ssize_t)guest.source_size);
    if (!source || PyDict_SetItem(guest.sources, guest.name, source) < 0)
        PyErr_Clear();
    Py_XDECREF(source);
}

uint64_t turn_execute(const char *bytes, size_t size)
{
    struct turn turn = {0};
    run_to_end(&turn, bytes, size);
    uint64_t reply = conclude(&turn);
    if (guest.ending)
        ending_clear();
    if (guest.turn && turn.code && may_run_again(turn.code))
        keep_source();
    guest.source = NULL;
    Py_XDECREF(turn.code);
    Py_XDECREF(turn.prepared);
    return reply;
}
