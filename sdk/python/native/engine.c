/* Engines, and sets of tool declarations. */
#include "native.h"

static int restore_from(const char *name, isolet_restore *restore)
{
    for (*restore = 0; isolet_restore_name(*restore); ++*restore)
        if (strcmp(name, isolet_restore_name(*restore)) == 0)
            return 0;
    PyErr_Format(PyExc_ValueError, "restore must be 'reset', 'cow', 'copy' or 'cold', not '%s'", name);
    return -1;
}

PyObject *new_engine(PyObject *Py_UNUSED(module), PyObject *args)
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    const char *restore;
    int verify;
    Py_ssize_t program_cache;
    if (!PyArg_ParseTuple(args, "szpn:Engine", &restore, &options.image, &verify, &program_cache) ||
        restore_from(restore, &options.restore) < 0)
        return NULL;
    if (program_cache < 0)
        return PyErr_Format(PyExc_ValueError, "program_cache must be from 0 up, not %zd", program_cache);
    options.program_cache = (size_t)program_cache;
    options.verify = verify;
    struct engine *self = (struct engine *)PyType_GenericAlloc(engine_type, 0);
    if (!self)
        return NULL;
    isolet_status status;
    WITHOUT_GIL(status = isolet_engine_new(&options, &self->engine));
    if (status == ISOLET_OK)
        return &self->base;
    Py_DECREF(self);
    return raise_status(status);
}

static PyObject *engine_describe(PyObject *self, PyObject *Py_UNUSED(none))
{
    const isolet_engine_info *info = isolet_engine_describe(((struct engine *)self)->engine);
    return Py_BuildValue("NsssszK", PyUnicode_DecodeFSDefault(info->image_path), info->image_id,
                         info->python_version, info->wasmtime_version, isolet_restore_name(info->restore),
                         info->restore_reason, (unsigned long long)info->initial_memory);
}

static void engine_dealloc(PyObject *self)
{
    WITHOUT_GIL(isolet_engine_free(((struct engine *)self)->engine));
    object_free(self);
}

static PyMethodDef engine_methods[] = {{"describe", engine_describe, METH_NOARGS, NULL}, {0}};
static PyType_Slot engine_slots[] = {{Py_tp_dealloc, engine_dealloc}, {Py_tp_methods, engine_methods}, {0}};
PyType_Spec engine_spec = {"isolet._native.Engine", sizeof(struct engine), 0, TYPE_FLAGS, engine_slots};

static int add_tool(isolet_tools *tools, PyObject *declaration)
{
    isolet_tool tool = ISOLET_TOOL_INIT;
    if (!declaration || !PyArg_ParseTuple(declaration, "szzI:Tool", &tool.name, &tool.signature,
                                          &tool.description, &tool.flags))
        return -1;
    isolet_status status = isolet_tools_add(tools, &tool);
    if (status != ISOLET_OK)
        raise_status(status);
    return status == ISOLET_OK ? 0 : -1;
}

PyObject *new_tools(PyObject *Py_UNUSED(module), PyObject *declarations)
{
    Py_ssize_t count = PyTuple_Size(declarations);
    struct tools *self = count < 0 ? NULL : (struct tools *)PyType_GenericAlloc(tools_type, 0);
    if (self && isolet_tools_new(&self->tools) != ISOLET_OK) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    for (Py_ssize_t i = 0; self && i < count; i++)
        if (add_tool(self->tools, PyTuple_GetItem(declarations, i)) < 0)
            Py_CLEAR(self);
    return (PyObject *)self;
}

int tools_from(PyObject *object, isolet_tools **tools)
{
    *tools = Py_TYPE(object) == tools_type ? ((struct tools *)object)->tools : NULL;
    if (*tools || object == Py_None)
        return 0;
    PyErr_BadArgument();
    return -1;
}

static void tools_dealloc(PyObject *self)
{
    isolet_tools_free(((struct tools *)self)->tools);
    object_free(self);
}

static PyType_Slot tools_slots[] = {{Py_tp_dealloc, tools_dealloc}, {0}};
PyType_Spec tools_spec = {"isolet._native.Tools", sizeof(struct tools), 0, TYPE_FLAGS, tools_slots};
