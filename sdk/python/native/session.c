/* Sessions. The library wants one thread at a time in each, which `busy` sees to. */
#include "native.h"

int session_claim(struct session *session)
{
    if (session->busy) {
        raise_state("the session is busy with another turn; wait for it, or use a fork of the session");
        return -1;
    }
    session->busy = true;
    return 0;
}

static PyObject *wrap(isolet_status status, isolet_session *session)
{
    if (status != ISOLET_OK)
        return raise_status(status);
    struct session *self = (struct session *)PyType_GenericAlloc(session_type, 0);
    if (self)
        self->session = session;
    else
        isolet_session_free(session);
    return (PyObject *)self;
}

PyObject *new_session(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct engine *engine;
    PyObject *tools, *packed, *saved = NULL;
    isolet_limits limits;
    isolet_session_options options = ISOLET_SESSION_OPTIONS_INIT;
    if (!PyArg_ParseTuple(args, "O!OO|S", engine_type, &engine, &tools, &packed, &saved) ||
        tools_from(tools, &options.tools) < 0 || limits_from(packed, &limits) < 0)
        return NULL;
    options.limits = packed == Py_None ? NULL : &limits;
    isolet_session *session = NULL;
    isolet_status status;
    if (saved) {
        isolet_bytes bytes = {PyBytes_AsString(saved), (size_t)PyBytes_Size(saved)};
        WITHOUT_GIL(status = isolet_session_load(engine->engine, bytes, &options, &session));
    } else {
        WITHOUT_GIL(status = isolet_session_new(engine->engine, &options, &session));
    }
    return wrap(status, session);
}

static PyObject *session_fork(struct session *self, PyObject *Py_UNUSED(none))
{
    if (session_claim(self) < 0)
        return NULL;
    isolet_session *twin = NULL;
    isolet_status status;
    WITHOUT_GIL(status = isolet_session_fork(self->session, &twin));
    self->busy = false;
    return wrap(status, twin);
}

static PyObject *session_dump(struct session *self, PyObject *portable)
{
    if (session_claim(self) < 0)
        return NULL;
    uint32_t flags = portable == Py_True ? 0 : ISOLET_DUMP_NOT_PORTABLE;
    isolet_buffer saved;
    isolet_status status;
    WITHOUT_GIL(status = isolet_session_dump(self->session, flags, &saved));
    self->busy = false;
    return status == ISOLET_OK ? buffer_object(&saved) : raise_status(status);
}

static PyObject *session_is_paused(struct session *self, PyObject *Py_UNUSED(none))
{
    return PyBool_FromLong(!self->busy && isolet_session_is_paused(self->session));
}

static void session_dealloc(PyObject *self)
{
    WITHOUT_GIL(isolet_session_free(((struct session *)self)->session));
    object_free(self);
}

static PyMethodDef methods[] = {
    {"fork", METHOD(session_fork), METH_NOARGS, NULL},
    {"dump", METHOD(session_dump), METH_O, NULL},
    {"is_paused", METHOD(session_is_paused), METH_NOARGS, NULL},
    {0},
};
static PyType_Slot slots[] = {{Py_tp_dealloc, session_dealloc}, {Py_tp_methods, methods}, {0}};
PyType_Spec session_spec = {"isolet._native.Session", sizeof(struct session), 0, TYPE_FLAGS, slots};
