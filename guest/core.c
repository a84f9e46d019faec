/* The module `_isolet_core`: what the guest's Python needs from its C. lib/_isolet_core.pyi describes it. */
#include "guest.h"

SPINE(show) int32_t spine_show(const char *bundle, size_t size);

PyObject *call_python(const char *module, const char *function, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *owner = args ? PyObject_GetAttrString(guest.package, module) : NULL;
    PyObject *callable = owner ? PyObject_GetAttrString(owner, function) : NULL;
    PyObject *result = callable ? PyObject_Call(callable, args, NULL) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(owner);
    Py_XDECREF(args);
    return result;
}

int discard(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *core_source(PyObject *Py_UNUSED(module), PyObject *name)
{
    if (!PyUnicode_Check(name))
        Py_RETURN_NONE;
    if (guest.source && PyUnicode_Compare(name, guest.name) == 0)
        return PyBytes_FromStringAndSize(guest.source, (Py_ssize_t)guest.source_size);
    PyObject *source;
    return PyDict_GetItemRef(guest.sources, name, &source) ? source : Py_None;
}

static PyObject *core_close_later(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    guest.needs_close = true;
    Py_RETURN_NONE;
}

static PyObject *core_with_own_locals(PyObject *Py_UNUSED(module), PyObject *function)
{
    PyThreadState *thread = PyThreadState_Get();
    PyObject *key = thread->threading_local_key;
    PyObject *sentinel = thread->threading_local_sentinel;
    thread->threading_local_key = thread->threading_local_sentinel = NULL;
    PyObject *result = PyObject_CallNoArgs(function);
    PyObject *own_sentinel = thread->threading_local_sentinel;
    thread->threading_local_sentinel = sentinel;
    Py_XSETREF(thread->threading_local_key, key);
    Py_XDECREF(own_sentinel);
    return result;
}

static PyObject *core_bounded_repr(PyObject *Py_UNUSED(module), PyObject *value)
{
    return bounded_repr(value);
}

/* A bundle that is past the limit is given as no text, so that the host can say that one was dropped. */
static PyObject *core_show(PyObject *Py_UNUSED(module), PyObject *bundle)
{
    struct codec_text text = {.limit = guest.message_limit};
    bool is_encoded = codec_encode(&text, bundle, "display") == 0;
    if (!is_encoded && PyErr_ExceptionMatches(PyExc_ValueError))
        PyErr_Clear();
    if (!PyErr_Occurred() && spine_show(text.data, is_encoded ? text.size : 0) < 0)
        PyErr_SetString(PyExc_ValueError, "the keys of a bundle must be media types, such as 'text/html'");
    codec_text_clear(&text);
    return PyErr_Occurred() ? NULL : Py_None;
}

static PyObject *core_follow_zone(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return zone_follow_setting() < 0 ? NULL : Py_None;
}

static PyObject *core_has_network(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(guest.has_network);
}

static PyObject *core_memory_size(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyLong_FromSize_t(__builtin_wasm_memory_size(0) << 16);
}

static PyMethodDef functions[] = {
    {"memory_size", core_memory_size, METH_NOARGS, NULL},
    {"scrypt_mix", scrypt_mix, METH_VARARGS, NULL},
    {"has_network", core_has_network, METH_NOARGS, NULL},
    {"duplicate", descriptor_duplicate, METH_VARARGS, NULL},
    {"pipe", descriptor_pipe, METH_NOARGS, NULL},
    {"bounded_repr", core_bounded_repr, METH_O, NULL},
    {"show", core_show, METH_O, NULL},
    {"source", core_source, METH_O, NULL},
    {"close_later", core_close_later, METH_NOARGS, NULL},
    {"with_own_locals", core_with_own_locals, METH_O, NULL},
    {"follow_zone", core_follow_zone, METH_NOARGS, NULL},
    {"plain_strftime", plain_strftime, METH_VARARGS, NULL},
    {"set_separators", locale_set_separators, METH_VARARGS, NULL},
    {0},
};

static int share(PyObject *module, const char *name, PyObject **slot, PyObject *value)
{
    *slot = value;
    return PyModule_AddObjectRef(module, name, value);
}

static int fill(PyObject *module)
{
    PyObject *script = PyImport_AddModuleRef("__main__");
    if (!script || PyModule_AddType(module, &tool_type) < 0 ||
        PyModule_AddFunctions(module, tool_functions) < 0 ||
        PyModule_Add(module, "request", tool_for_requests()) < 0)
        return -1;
    PyObject *tool_error = PyErr_NewExceptionWithDoc(
        "builtins.ToolError", "A tool failed, or the call was refused.", PyExc_RuntimeError, NULL);
    /* asyncio lets no other kind of exception out of a task. */
    PyObject *finished = PyErr_NewException("_isolet_core.Finished", PyExc_SystemExit, NULL);
    return share(module, "namespace", &guest.namespace, PyModule_GetDict(script)) |
           share(module, "tools", &guest.tools, PyDict_New()) |
           share(module, "reserved", &guest.reserved, PySet_New(NULL)) |
           share(module, "sources", &guest.sources, PyDict_New()) |
           share(module, "waiting_threads", &guest.threads, PyList_New(0)) |
           share(module, "files", &guest.files, PyList_New(0)) |
           share(module, "ToolError", &guest.tool_error, tool_error) |
           share(module, "Finished", &guest.finished, finished);
}

PyObject *core_create(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_isolet_core", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && fill(module) < 0)
        Py_CLEAR(module);
    return module;
}
