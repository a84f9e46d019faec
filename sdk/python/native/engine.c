/* The objects that outlast a run: engines, sessions and lists of tools. */
#include "native.h"

/* ---- Engines ---- */

struct engine_object {
    PyObject base;
    isolet_engine *engine;
};

isolet_engine *engine_of(PyObject *object)
{
    return ((struct engine_object *)object)->engine;
}

static int restore_from(const char *name, isolet_restore *restore)
{
    for (*restore = 0; isolet_restore_name(*restore); ++*restore)
        if (strcmp(name, isolet_restore_name(*restore)) == 0)
            return 0;
    PyErr_Format(PyExc_ValueError, "restore must be 'reset', 'cow', 'copy' or 'cold', not '%s'", name);
    return -1;
}

static int isolation_from(const char *name, uint64_t *isolation)
{
    for (isolet_isolation each = ISOLET_ISOLATION_THREAD; name && isolet_isolation_name(each); each++)
        if (strcmp(name, isolet_isolation_name(each)) == 0)
            *isolation = each;
    if (!name || *isolation)
        return 0;
    PyErr_Format(PyExc_ValueError, "isolation must be 'thread' or 'process', not '%s'", name);
    return -1;
}

PyObject *new_engine(PyObject *Py_UNUSED(module), PyObject *args)
{
    isolet_engine_options options = ISOLET_ENGINE_OPTIONS_INIT;
    const char *restore;
    const char *isolation;
    int verify;
    Py_ssize_t program_cache;
    if (!PyArg_ParseTuple(args, "szpnz:Engine", &restore, &options.image, &verify, &program_cache,
                          &isolation) ||
        restore_from(restore, &options.restore) < 0 || isolation_from(isolation, &options.isolation) < 0)
        return NULL;
    if (program_cache < 0)
        return PyErr_Format(PyExc_ValueError, "program_cache must be from 0 up, not %zd", program_cache);
    options.program_cache = (size_t)program_cache;
    options.verify = verify;
    struct engine_object *self = (struct engine_object *)PyType_GenericAlloc(engine_type, 0);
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
    const isolet_engine_info *info = isolet_engine_describe(engine_of(self));
    return Py_BuildValue("NsssszKsz", PyUnicode_DecodeFSDefault(info->image_path), info->image_id,
                         info->python_version, info->wasmtime_version, isolet_restore_name(info->restore),
                         info->restore_reason, (unsigned long long)info->initial_memory,
                         isolet_isolation_name(info->isolation), info->confinement);
}

static PyObject *engine_workers(PyObject *self, PyObject *Py_UNUSED(none))
{
    int processes[1024];
    size_t room = sizeof processes / sizeof *processes;
    size_t count = isolet_engine_workers(engine_of(self), processes, room);
    PyObject *list = PyList_New((Py_ssize_t)(count < room ? count : room));
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
        PyObject *number = PyLong_FromLong(processes[i]);
        if (!number || PyList_SetItem(list, i, number) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *engine_cache(PyObject *self, PyObject *Py_UNUSED(none))
{
    isolet_cache_stats stats = ISOLET_CACHE_STATS_INIT;
    isolet_status status = isolet_cache_describe(engine_of(self), &stats);
    typedef unsigned long long count;
    return status == ISOLET_OK
               ? Py_BuildValue("KKK", (count)stats.programs, (count)stats.bytes, (count)stats.compilations)
               : raise_status(status);
}

static PyObject *engine_is_cached(PyObject *self, PyObject *key)
{
    PyObject *kept = NULL;
    isolet_bytes bytes;
    bool failed = bytes_from(key, "the key", &kept, &bytes) < 0;
    PyObject *answer = failed ? NULL : PyBool_FromLong(isolet_cache_contains(engine_of(self), bytes));
    Py_XDECREF(kept);
    return answer;
}

static void engine_dealloc(PyObject *self)
{
    WITHOUT_GIL(isolet_engine_free(engine_of(self)));
    object_free(self);
}

static PyMethodDef engine_methods[] = {
    {"workers", engine_workers, METH_NOARGS, NULL},
    {"describe", engine_describe, METH_NOARGS, NULL},
    {"cache", engine_cache, METH_NOARGS, NULL},
    {"is_cached", engine_is_cached, METH_O, NULL},
    {0},
};
static PyType_Slot engine_slots[] = {{Py_tp_dealloc, engine_dealloc}, {Py_tp_methods, engine_methods}, {0}};
PyType_Spec engine_spec = {"isolet._native.Engine", sizeof(struct engine_object), 0, TYPE_FLAGS,
                           engine_slots};

/* ---- Sessions ---- */

/* The library allows one thread at a time in a session. */
int session_claim(struct session_object *session)
{
    if (session->busy) {
        raise_state("the session is busy with another turn; wait for it, or use a fork of the session");
        return -1;
    }
    session->busy = true;
    return 0;
}

static PyObject *wrap_session(isolet_status status, isolet_session *session)
{
    if (status != ISOLET_OK)
        return raise_status(status);
    struct session_object *self = (struct session_object *)PyType_GenericAlloc(session_type, 0);
    if (self)
        self->session = session;
    else
        isolet_session_free(session);
    return (PyObject *)self;
}

PyObject *new_session(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct engine_object *engine;
    PyObject *tools, *given_limits, *env, *saved = NULL, *kept = NULL;
    int allows_divergence = false;
    isolet_limits limits;
    isolet_session_options options = ISOLET_SESSION_OPTIONS_INIT;
    if (!PyArg_ParseTuple(args, "O!OOO|Sp", engine_type, &engine, &tools, &given_limits, &env, &saved,
                          &allows_divergence) ||
        tools_from(tools, &options.tools) < 0 || limits_from(given_limits, &limits) < 0 ||
        env_from(env, &kept, &options.env, &options.env_count) < 0) {
        Py_XDECREF(kept);
        return NULL;
    }
    options.limits = given_limits == Py_None ? NULL : &limits;
    options.flags = allows_divergence ? ISOLET_SESSION_ALLOW_DIVERGENCE : 0;
    isolet_session *session = NULL;
    isolet_status status;
    if (saved) {
        isolet_bytes bytes = {PyBytes_AsString(saved), (size_t)PyBytes_Size(saved)};
        WITHOUT_GIL(status = isolet_session_load(engine->engine, bytes, &options, &session));
    } else {
        WITHOUT_GIL(status = isolet_session_new(engine->engine, &options, &session));
    }
    PyObject *self = wrap_session(status, session);
    Py_XDECREF(kept);
    if (self && isolet_session_warning(session) &&
        warn_of_divergence(isolet_text(isolet_session_warning(session))) < 0)
        Py_CLEAR(self);
    return self;
}

static PyObject *session_fork(struct session_object *self, PyObject *Py_UNUSED(none))
{
    if (session_claim(self) < 0)
        return NULL;
    isolet_session *twin = NULL;
    isolet_status status;
    WITHOUT_GIL(status = isolet_session_fork(self->session, &twin));
    self->busy = false;
    return wrap_session(status, twin);
}

static PyObject *session_dump(struct session_object *self, PyObject *args)
{
    int portable;
    PyObject *after = NULL;
    if (!PyArg_ParseTuple(args, "p|S", &portable, &after) || session_claim(self) < 0)
        return NULL;
    uint32_t flags = portable ? 0 : ISOLET_DUMP_NOT_PORTABLE;
    isolet_bytes earlier = {after ? PyBytes_AsString(after) : "", after ? (size_t)PyBytes_Size(after) : 0};
    isolet_buffer saved;
    isolet_status status;
    WITHOUT_GIL(status = after ? isolet_session_dump_after(self->session, earlier, flags, &saved)
                               : isolet_session_dump(self->session, flags, &saved));
    self->busy = false;
    return status == ISOLET_OK ? buffer_object(&saved) : raise_status(status);
}

static PyObject *session_get(struct session_object *self,
                             isolet_status (*get)(isolet_session *, isolet_buffer *))
{
    if (session_claim(self) < 0)
        return NULL;
    isolet_buffer bytes;
    isolet_status status;
    WITHOUT_GIL(status = get(self->session, &bytes));
    self->busy = false;
    return status == ISOLET_OK ? buffer_object(&bytes) : raise_status(status);
}

static PyObject *session_files(struct session_object *self, PyObject *Py_UNUSED(none))
{
    return session_get(self, isolet_session_files);
}

static PyObject *session_changes(struct session_object *self, PyObject *Py_UNUSED(none))
{
    return session_get(self, isolet_session_changes);
}

static PyObject *session_read(struct session_object *self, PyObject *args)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "s:read", &path) || session_claim(self) < 0)
        return NULL;
    isolet_buffer content;
    isolet_status status;
    WITHOUT_GIL(status = isolet_session_read(self->session, path, &content));
    self->busy = false;
    if (status == ISOLET_E_ARGUMENT)
        return PyErr_Format(PyExc_FileNotFoundError, "%s", isolet_last_error());
    return status == ISOLET_OK ? buffer_object(&content) : raise_status(status);
}

static PyObject *session_is_paused(struct session_object *self, PyObject *Py_UNUSED(none))
{
    return PyBool_FromLong(!self->busy && isolet_session_is_paused(self->session));
}

static PyObject *session_is_portable(struct session_object *self, PyObject *Py_UNUSED(none))
{
    if (session_claim(self) < 0)
        return NULL;
    self->busy = false;
    return PyBool_FromLong(isolet_session_is_portable(self->session));
}

static void session_dealloc(PyObject *self)
{
    WITHOUT_GIL(isolet_session_free(((struct session_object *)self)->session));
    object_free(self);
}

static PyMethodDef session_methods[] = {
    {"fork", METHOD(session_fork), METH_NOARGS, NULL},
    {"dump", METHOD(session_dump), METH_VARARGS, NULL},
    {"files", METHOD(session_files), METH_NOARGS, NULL},
    {"changes", METHOD(session_changes), METH_NOARGS, NULL},
    {"read", METHOD(session_read), METH_VARARGS, NULL},
    {"is_portable", METHOD(session_is_portable), METH_NOARGS, NULL},
    {"is_paused", METHOD(session_is_paused), METH_NOARGS, NULL},
    {0},
};
static PyType_Slot session_slots[] = {
    {Py_tp_dealloc, session_dealloc}, {Py_tp_methods, session_methods}, {0}};
PyType_Spec session_spec = {"isolet._native.Session", sizeof(struct session_object), 0, TYPE_FLAGS,
                            session_slots};

/* ---- Declaring tools ---- */

struct tools_object {
    PyObject base;
    isolet_tools *tools;
};

static int add_tool(isolet_tools *tools, PyObject *declaration)
{
    isolet_tool tool = ISOLET_TOOL_INIT;
    if (!declaration || !PyArg_ParseTuple(declaration, "szzI:Tool", &tool.name, &tool.signature,
                                          &tool.description, &tool.flags))
        return -1;
    return check_status(isolet_tools_add(tools, &tool));
}

PyObject *new_tools(PyObject *Py_UNUSED(module), PyObject *declarations)
{
    Py_ssize_t count = PyTuple_Size(declarations);
    struct tools_object *self = count < 0 ? NULL : (struct tools_object *)PyType_GenericAlloc(tools_type, 0);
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
    *tools = Py_TYPE(object) == tools_type ? ((struct tools_object *)object)->tools : NULL;
    if (*tools || object == Py_None)
        return 0;
    PyErr_BadArgument();
    return -1;
}

static void tools_dealloc(PyObject *self)
{
    isolet_tools_free(((struct tools_object *)self)->tools);
    object_free(self);
}

static PyType_Slot tools_slots[] = {{Py_tp_dealloc, tools_dealloc}, {0}};
PyType_Spec tools_spec = {"isolet._native.Tools", sizeof(struct tools_object), 0, TYPE_FLAGS, tools_slots};

/* ---- Recognising tools that were declared before ---- */

enum { SMALL_KEY = 512 };

static int put_name(struct codec_text *key, PyObject *name)
{
    Py_ssize_t size = 0;
    if (!PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "a tool's name must be a str, not %R", (PyObject *)Py_TYPE(name));
        return -1;
    }
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (!text || codec_append(key, (const char *)&size, sizeof size) < 0)
        return -1;
    return codec_append(key, text, (size_t)size);
}

/* The key of a list of tools in the cache of isolet/_tools.py. This is in C since every run with tools makes
 * one. */
struct tools_key {
    struct codec_text text; /* the names, and where the bare functions are in memory */
    PyObject *wrapped;      /* a list of what each Tool object declares, or NULL */
    PyObject *tool_type, *method_type;
};

/* A bound method is a new object each time that it is named, so its function stands for it. */
static int put_function(struct tools_key *key, PyObject *function)
{
    bool is_method = (PyObject *)Py_TYPE(function) == key->method_type;
    PyObject *lasting = is_method ? PyObject_GetAttr(function, names.method_function) : Py_NewRef(function);
    if (!lasting)
        return -1;
    uintptr_t address = (uintptr_t)lasting | is_method;
    Py_DECREF(lasting);
    return codec_append(&key->text, (const char *)&address, sizeof address);
}

static int put_attribute(struct tools_key *key, PyObject *tool, PyObject *name)
{
    key->wrapped = key->wrapped ?: PyList_New(0);
    PyObject *value = key->wrapped ? PyObject_GetAttr(tool, name) : NULL;
    int status = value ? PyList_Append(key->wrapped, value) : -1;
    Py_XDECREF(value);
    return status;
}

/* Adds a tool to the key, and returns its function. */
static PyObject *put_tool(struct tools_key *key, PyObject *tool)
{
    if (!PyObject_TypeCheck(tool, (PyTypeObject *)key->tool_type))
        return put_function(key, tool) < 0 ? NULL : Py_NewRef(tool);
    const uintptr_t no_address = 0;
    bool failed = codec_append(&key->text, (const char *)&no_address, sizeof no_address) < 0 ||
                  put_attribute(key, tool, names.declaration) < 0 ||
                  put_attribute(key, tool, names.is_async) < 0;
    return failed ? NULL : PyObject_GetAttr(tool, names.function);
}

/* Returns the tools' functions. */
static PyObject *put_tools(struct tools_key *key, PyObject *tools)
{
    bool is_dict = PyDict_CheckExact(tools);
    Py_ssize_t count = is_dict ? PyDict_Size(tools) : PyList_Size(tools);
    PyObject *functions =
        count < 0 || codec_append(&key->text, is_dict ? "d" : "l", 1) < 0 ? NULL : PyTuple_New(count);
    for (Py_ssize_t at = 0, i = 0; functions && i < count; i++) {
        PyObject *name, *tool = is_dict ? NULL : PyList_GetItem(tools, i);
        if (is_dict && PyDict_Next(tools, &at, &name, &tool) && put_name(&key->text, name) < 0)
            tool = NULL;
        PyObject *function = tool ? put_tool(key, tool) : NULL;
        if (!function || PyTuple_SetItem(functions, i, function) < 0)
            Py_CLEAR(functions);
    }
    return functions;
}

PyObject *identify_tools(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 3 || !PyType_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "identify_tools got the wrong arguments");
    char storage[SMALL_KEY];
    struct tools_key key = {.text = {.data = storage, .capacity = sizeof storage, .limit = PY_SSIZE_T_MAX},
                            .tool_type = args[1],
                            .method_type = args[2]};
    PyObject *functions = put_tools(&key, args[0]);
    PyObject *whole = functions ? PyBytes_FromStringAndSize(key.text.data, (Py_ssize_t)key.text.size) : NULL;
    if (whole && key.wrapped)
        whole = TUPLE_OF(whole, PyList_AsTuple(key.wrapped));
    Py_XDECREF(key.wrapped);
    codec_text_clear(&key.text);
    return TUPLE_OF(whole, functions);
}
