/* The module's table of contents, and its errors. */
#include "native.h"

PyTypeObject *engine_type, *tools_type, *session_type, *run_type;
struct attribute_names names;

static PyObject *raise_error(isolet_status status, const char *message)
{
    PyObject *text = text_object(isolet_text(message));
    PyObject *errors = text ? PyImport_ImportModule("isolet._errors") : NULL;
    PyObject *type = errors ? PyObject_CallMethod(errors, "class_for", "i", status) : NULL;
    if (type)
        PyErr_SetObject(type, text);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    Py_XDECREF(text);
    return NULL;
}

PyObject *raise_status(isolet_status status)
{
    return raise_error(status, isolet_last_error());
}

int check_status(isolet_status status)
{
    if (status == ISOLET_OK)
        return 0;
    raise_status(status);
    return -1;
}

PyObject *raise_state(const char *message)
{
    return raise_error(ISOLET_E_STATE, message);
}

int warn_of_divergence(isolet_bytes warning)
{
    if (warning.size == 0)
        return 0;
    PyObject *errors = PyImport_ImportModule("isolet._errors");
    PyObject *none = errors ? PyObject_CallMethod(errors, "warn", "N", text_object(warning)) : NULL;
    Py_XDECREF(errors);
    Py_XDECREF(none);
    return none ? 0 : -1;
}

void object_free(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *value;
    Py_ssize_t limit = (Py_ssize_t)((isolet_limits)ISOLET_LIMITS_INIT).message;
    if (!PyArg_ParseTuple(args, "O|n", &value, &limit))
        return NULL;
    struct codec_text text = {.limit = (size_t)limit};
    int status = stack_encode(&text, value, "value");
    PyObject *json = status < 0 ? NULL : PyBytes_FromStringAndSize(text.data, (Py_ssize_t)text.size);
    codec_text_clear(&text);
    return json;
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *json)
{
    char *data;
    Py_ssize_t size;
    return PyBytes_AsStringAndSize(json, &data, &size) < 0
               ? NULL
               : value_object((isolet_bytes){data, (size_t)size}, (struct receiver){.room = stack_room()},
                              NULL);
}

static PyObject *cores(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return PyLong_FromSize_t(isolet_cores());
}

static PyMethodDef functions[] = {
    {"cores", cores, METH_NOARGS, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {"decode", decode, METH_O, NULL},
    {"unpack_calls", unpack_calls, METH_O, NULL},
    {"resume_collector", resume_collector, METH_NOARGS, NULL},
    {"pack_limits", pack_limits, METH_O, NULL},
    {"new_engine", new_engine, METH_VARARGS, NULL},
    {"new_tools", new_tools, METH_O, NULL},
    {"identify_tools", METHOD(identify_tools), METH_FASTCALL, NULL},
    {"new_network", new_network, METH_VARARGS, NULL},
    {"apply_changes", apply_changes, METH_VARARGS, NULL},
    {"new_session", new_session, METH_VARARGS, NULL},
    {"start_run", METHOD(start_run), METH_FASTCALL, NULL},
    {"start_wasm", start_wasm, METH_VARARGS, NULL},
    {"start_isolated", start_isolated, METH_VARARGS, NULL},
    {0},
};

static const struct {
    PyTypeObject **type;
    PyType_Spec *spec;
} types[] = {
    {&engine_type, &engine_spec},
    {&tools_type, &tools_spec},
    {&session_type, &session_spec},
    {&run_type, &run_spec},
};

#define CONSTANT(name) {#name, ISOLET_##name}

static const struct {
    const char *name;
    long value;
} constants[] = {
    CONSTANT(EVENT_CALL),           CONSTANT(EVENT_DROP),         CONSTANT(EVENT_OUTPUT),
    CONSTANT(EVENT_WAIT),           CONSTANT(EVENT_SLICE),        CONSTANT(EVENT_DONE),
    CONSTANT(TOOL_AWAITABLE),       CONSTANT(TOOL_EARLY),         CONSTANT(TOOL_FINAL),
    CONSTANT(TOOL_PAUSES),          CONSTANT(TOOL_VALIDATES),     CONSTANT(RUN_SAVABLE),
    CONSTANT(RUN_OUTPUT_EVENTS),    CONSTANT(RUN_SOURCE_IS_FILE), CONSTANT(RUN_STREAMED_SOURCE),
    CONSTANT(RUN_ALLOW_DIVERGENCE), CONSTANT(CALLS_IN_FLIGHT),
};

static int intern_names(void)
{
    names = (struct attribute_names){
        .packed = PyUnicode_InternFromString("_packed"),
        .declaration = PyUnicode_InternFromString("_declaration"),
        .is_async = PyUnicode_InternFromString("_is_async"),
        .function = PyUnicode_InternFromString("_function"),
        .method_function = PyUnicode_InternFromString("__func__"),
    };
    return PyErr_Occurred() ? -1 : 0;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "isolet._native", .m_size = -1,
                                 .m_methods = functions};

__attribute__((visibility("default"))) PyObject *PyInit__native(void)
{
    PyObject *module = intern_names() < 0 || collector_init() < 0 ? NULL : PyModule_Create(&definition);
    int status = module ? PyModule_AddStringConstant(module, "VERSION", isolet_version()) : -1;
    for (size_t i = 0; status == 0 && i < COUNT(types); i++) {
        *types[i].type = (PyTypeObject *)PyType_FromSpec(types[i].spec);
        status = *types[i].type ? PyModule_AddType(module, *types[i].type) : -1;
    }
    for (size_t i = 0; status == 0 && i < COUNT(constants); i++)
        status = PyModule_AddIntConstant(module, constants[i].name, constants[i].value);
    if (status < 0)
        Py_CLEAR(module);
    return module;
}
