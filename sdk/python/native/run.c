/* A run in progress. A call to a tool that may run on this thread is made and answered here, with none of the
 * SDK's Python in between. Every other event goes up to a driver in Python. */
#include "native.h"

#include <stdatomic.h>
#include <time.h>

enum { SMALL_ANSWER = 512 };

/* ---- Passing the GIL ---- */

/* A thread that drives a run needs the GIL for microseconds at a time, and one that sleeps on it takes far
 * longer to wake. So a thread first spins while another has only just taken it. */
static const double SHORT_TURN = 100e-6;

/* When the thread that has the GIL, or is about to, should be done with it. Only a hint. */
static _Atomic double free_at;

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

PyThreadState *gil_release(void)
{
    PyThreadState *state = PyEval_SaveThread();
    atomic_store_explicit(&free_at, 0, memory_order_relaxed);
    return state;
}

void gil_take(PyThreadState *state)
{
    double now = seconds_now();
    double give_up_at = now + SHORT_TURN;
    while (now < give_up_at && now < atomic_load_explicit(&free_at, memory_order_relaxed))
        now = seconds_now();
    atomic_store_explicit(&free_at, now + SHORT_TURN, memory_order_relaxed);
    PyEval_RestoreThread(state);
}

/* ---- The Run object ---- */

struct run_object *run_new(const isolet_limits *limits)
{
    struct run_object *self = (struct run_object *)PyType_GenericAlloc(run_type, 0);
    if (self) {
        self->message_limit = limits->message;
        self->collect = result_collect;
    }
    return self;
}

static void release(struct run_object *self)
{
    isolet_run *run = self->run;
    struct session_object *session = self->session;
    self->run = NULL;
    self->session = NULL;
    if (run && isolet_run_result(run)) /* it has given its isolate back already */
        isolet_run_free(run);
    else if (run)
        WITHOUT_GIL(isolet_run_free(run));
    if (session) {
        session->busy = false;
        Py_DECREF(session);
    }
}

static int check_free(const struct run_object *self)
{
    if (self->run && !self->busy)
        return 0;
    raise_state(self->run ? "the run is in use" : "the run is over");
    return -1;
}

/* Python cannot run on the guest's stack, so the clock is read before the guest is. */
int run_read_clock(struct run_object *self)
{
    if (!self->clock)
        return 0;
    PyObject *reading = PyObject_CallNoArgs(self->clock);
    double seconds = reading ? PyFloat_AsDouble(reading) : 0;
    Py_XDECREF(reading);
    if (!PyErr_Occurred() && !(seconds >= 0 && seconds < 9e9))
        PyErr_SetString(PyExc_ValueError, "the clock must return seconds since 1970");
    if (PyErr_Occurred())
        return -1;
    int64_t whole = (int64_t)seconds;
    self->now = whole * 1000000000 + (int64_t)((seconds - (double)whole) * 1e9);
    return 0;
}

/* ---- Answers ---- */

/* isolet._errors.Deferred leaves the call for later, and is told which that is. */
static int defer(struct run_object *self, uint64_t id, PyObject *deferred)
{
    PyObject *number = PyLong_FromUnsignedLongLong(id);
    int status = number ? PyObject_SetAttrString(deferred, "deferred_call", number) : -1;
    Py_XDECREF(number);
    return status < 0 ? -1 : check_status(isolet_run_defer(self->run, id));
}

static int fail_with(struct run_object *self, uint64_t id, PyObject *error)
{
    if (PyObject_HasAttrString((PyObject *)Py_TYPE(error), "deferred_call"))
        return defer(self, id, error);
    PyObject *message = PyObject_Str(error);
    if (!message || PyUnicode_GetLength(message) == 0) {
        PyErr_Clear();
        Py_XDECREF(message);
        message = PyObject_GetAttrString((PyObject *)Py_TYPE(error), "__name__");
    }
    PyObject *kept = NULL;
    isolet_bytes text;
    int status = message ? bytes_from(message, "a message", &kept, &text) : -1;
    /* These two say nothing that ToolError does not. */
    bool is_plain =
        (PyObject *)Py_TYPE(error) == PyExc_RuntimeError || (PyObject *)Py_TYPE(error) == PyExc_Exception;
    PyObject *name = status == 0 ? PyObject_GetAttrString((PyObject *)Py_TYPE(error), "__name__") : NULL;
    const char *type = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    status = type ? check_status(isolet_run_fail_as(self->run, id, is_plain ? NULL : type, text)) : -1;
    Py_XDECREF(name);
    Py_XDECREF(kept);
    Py_XDECREF(message);
    return status;
}

/* Makes the current exception the call's answer, unless it is one such as KeyboardInterrupt. */
static int fail_with_current(struct run_object *self, uint64_t id)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyObject *error = take_exception();
    int status = fail_with(self, id, error);
    Py_DECREF(error);
    return status;
}

/* An exception object fails the call. So does a value that cannot cross, which with `strict` raises. */
static int answer_with(struct run_object *self, uint64_t id, PyObject *value, bool strict)
{
    if (PyExceptionInstance_Check(value))
        return fail_with(self, id, value);
    char storage[SMALL_ANSWER];
    struct codec_text text = {
        .data = storage, .capacity = sizeof storage, .limit = self->message_limit, .frames = self->frames};
    int status = stack_encode(&text, value, "reply");
    if (status == 0)
        status = check_status(isolet_run_answer(self->run, id, (isolet_bytes){text.data, text.size}));
    else if (!strict)
        status = fail_with_current(self, id);
    codec_text_clear(&text);
    return status;
}

static PyObject *run_answer(struct run_object *self, PyObject *args)
{
    long long id;
    PyObject *value;
    int strict = false;
    if (!PyArg_ParseTuple(args, "LO|p", &id, &value, &strict) || check_free(self) < 0)
        return NULL;
    self->busy = true;
    int status = answer_with(self, (uint64_t)id, value, strict);
    self->busy = false;
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- Events ---- */

/* Taking the GIL back can cost a switch interval, which is longer than a slice, so slices are joined. */
static isolet_status next_event(struct run_object *self, double patience, isolet_event *event)
{
    for (double deadline = 0;;) {
        isolet_status status = isolet_run_next(self->run, event);
        if (status != ISOLET_OK || event->type != ISOLET_EVENT_SLICE || atomic_exchange(&self->nudged, false))
            return status;
        double now = seconds_now();
        if (deadline == 0)
            deadline = now + patience;
        if (now >= deadline)
            return ISOLET_OK;
    }
}

/* These return an event for Python, or None if there is none. */

static PyObject *no_event(int status)
{
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *call_here(struct run_object *self, uint64_t id, PyObject *function, PyObject *args,
                           PyObject *kwargs)
{
    PyObject *value = PyObject_Call(function, args, kwargs);
    if (!value)
        return no_event(fail_with_current(self, id));
    if (PyType_GetSlot(Py_TYPE(value), Py_am_await))
        return Py_BuildValue("i(KONO)", ISOLET_EVENT_CALL, (unsigned long long)id, Py_None,
                             Py_BuildValue("(N)", value), kwargs);
    int status = answer_with(self, id, value, false);
    Py_DECREF(value);
    return no_event(status);
}

static struct receiver receiver_of(const struct run_object *self)
{
    return (struct receiver){self->room ?: stack_room(), self->frames, self->mounts};
}

static PyObject *on_call(struct run_object *self, const isolet_call *call, PyObject *functions)
{
    PyObject *args, *kwargs;
    bool listed = call->tool < (size_t)PyTuple_Size(functions);
    PyObject *function = listed ? PyTuple_GetItem(functions, (Py_ssize_t)call->tool) : Py_None;
    bool is_for_any_thread = function == Py_None || function == Py_False;
    struct receiver receiver = receiver_of(self);
    if (is_for_any_thread && PyThread_get_stacksize())
        receiver.room = Py_MIN(receiver.room, PyThread_get_stacksize());
    if (call_arguments(call, receiver, &args, &kwargs) < 0)
        return no_event(fail_with_current(self, call->id));
    PyObject *event = !is_for_any_thread && function != Py_True
                          ? call_here(self, call->id, function, args, kwargs)
                          : Py_BuildValue("i(KnOO)", ISOLET_EVENT_CALL, (unsigned long long)call->id,
                                          (Py_ssize_t)call->tool, args, kwargs);
    Py_DECREF(kwargs);
    Py_DECREF(args);
    return event;
}

static PyObject *saved_object(struct run_object *self)
{
    if (self->session || isolet_run_result(self->run)->outcome != ISOLET_OUTCOME_PAUSED)
        Py_RETURN_NONE;
    isolet_buffer saved;
    isolet_status status;
    WITHOUT_GIL(status = isolet_run_dump(self->run, 0, &saved));
    return status == ISOLET_OK ? buffer_object(&saved) : raise_status(status);
}

static PyObject *on_done(struct run_object *self)
{
    PyObject *saved = saved_object(self);
    if (!saved)
        return NULL;
    PyObject *event = TUPLE_OF(PyLong_FromLong(ISOLET_EVENT_DONE),
                               TUPLE_OF(self->collect(self->run, receiver_of(self)), saved));
    release(self);
    return event;
}

static PyObject *on_event(struct run_object *self, const isolet_event *event, PyObject *functions)
{
    switch (event->type) {
    case ISOLET_EVENT_CALL:
        return on_call(self, event->call, functions);
    case ISOLET_EVENT_DROP:
        return Py_BuildValue("iK", event->type, (unsigned long long)event->call->id);
    case ISOLET_EVENT_OUTPUT:
        return Py_BuildValue("i(sN)", event->type, event->stream == ISOLET_STDOUT ? "stdout" : "stderr",
                             text_object(event->text));
    case ISOLET_EVENT_DONE:
        return on_done(self);
    default:
        return Py_BuildValue("id", event->type, event->timeout);
    }
}

static PyObject *step(struct run_object *self, PyObject *functions, double patience)
{
    if (PyErr_CheckSignals() < 0 || run_read_clock(self) < 0)
        return NULL;
    isolet_event event;
    isolet_status status;
    WITHOUT_GIL(status = next_event(self, patience, &event));
    return status == ISOLET_OK ? on_event(self, &event, functions) : raise_status(status);
}

static PyObject *run_advance(struct run_object *self, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !PyTuple_Check(args[0]) || !PyFloat_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "advance got the wrong arguments");
    if (check_free(self) < 0)
        return NULL;
    PyObject *functions = args[0];
    double patience = PyFloat_AsDouble(args[1]);
    self->busy = true;
    PyObject *event = step(self, functions, patience);
    while (event == Py_None) {
        Py_DECREF(event);
        event = atomic_exchange(&self->nudged, false) ? Py_BuildValue("id", ISOLET_EVENT_SLICE, 0.0)
                                                      : step(self, functions, patience);
    }
    self->busy = false;
    return event;
}

/* ---- The other methods ---- */

static PyObject *run_feed(struct run_object *self, PyObject *args)
{
    PyObject *chunk, *kept = NULL;
    int last;
    isolet_bytes bytes;
    if (!PyArg_ParseTuple(args, "Op", &chunk, &last) || check_free(self) < 0)
        return NULL;
    int status = bytes_from(chunk, "each chunk of the source", &kept, &bytes);
    if (status == 0)
        status = check_status(isolet_run_feed(self->run, bytes, last));
    Py_XDECREF(kept);
    return no_event(status);
}

static PyObject *run_deliver_here(struct run_object *self, PyObject *Py_UNUSED(none))
{
    self->room = stack_room();
    Py_RETURN_NONE;
}

static PyObject *run_nudge(struct run_object *self, PyObject *Py_UNUSED(none))
{
    self->nudged = true;
    Py_RETURN_NONE;
}

static PyObject *run_cancel(struct run_object *self, PyObject *Py_UNUSED(none))
{
    if (self->run)
        isolet_run_cancel(self->run);
    Py_RETURN_NONE;
}

static PyObject *run_close(struct run_object *self, PyObject *Py_UNUSED(none))
{
    if (self->run && check_free(self) < 0)
        return NULL;
    release(self);
    Py_RETURN_NONE;
}

static void run_dealloc(struct run_object *self)
{
    release(self);
    Py_XDECREF(self->clock);
    Py_XDECREF(self->mounts);
    object_free(&self->base);
}

static PyMethodDef methods[] = {
    {"advance", METHOD(run_advance), METH_FASTCALL, NULL},
    {"answer", METHOD(run_answer), METH_VARARGS, NULL},
    {"feed", METHOD(run_feed), METH_VARARGS, NULL},
    {"deliver_here", METHOD(run_deliver_here), METH_NOARGS, NULL},
    {"nudge", METHOD(run_nudge), METH_NOARGS, NULL},
    {"cancel", METHOD(run_cancel), METH_NOARGS, NULL},
    {"close", METHOD(run_close), METH_NOARGS, NULL},
    {0},
};
static PyType_Slot slots[] = {{Py_tp_dealloc, run_dealloc}, {Py_tp_methods, methods}, {0}};
PyType_Spec run_spec = {"isolet._native.Run", sizeof(struct run_object), 0, TYPE_FLAGS, slots};
