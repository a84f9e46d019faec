/* Tools as the program sees them, and their calls to the host. A call is encoded as `[name, args, kwargs]`
 * and given to an import of `spine`, which suspends the guest until the host has the reply. */
#include "guest.h"

#include <pycore_frame.h>
#include <pycore_pystate.h>

/* ---- Ending a turn from inside a call: to a final tool, or one that a replay has no answer for ---- */

/* The library's handlers still run, so that it stays usable in later turns. The program's do not. */

/* From deps/patches/cpython/skip-handlers.patch. */
extern int (*_PyEval_SkipsHandlers)(PyCodeObject *); // NOLINT

static bool starts_with(PyObject *text, const char *start)
{
    return PyUnicode_KIND(text) == PyUnicode_1BYTE_KIND &&
           strncmp(PyUnicode_DATA(text), start, strlen(start)) == 0;
}

int is_program(PyCodeObject *code)
{
    return !starts_with(code->co_filename, "/usr/local/lib/") && !starts_with(code->co_filename, "<frozen ");
}

/* A library may swallow the exception, so it is raised again wherever the program is found running. */
static int keep_ending(void *Py_UNUSED(ignored))
{
    if (!guest.ending)
        return 0;
    Py_AddPendingCall(keep_ending, NULL);
    _PyInterpreterFrame *frame = _PyThreadState_GetFrame(_PyThreadState_GET());
    if (!frame || !is_program(_PyFrame_GetCode(frame)))
        return 0;
    PyErr_SetNone(guest.finished);
    return -1;
}

/* Needs no thread state. */
static void ending_mark(void)
{
    if (guest.ending)
        return;
    guest.ending = true;
    _PyEval_SkipsHandlers = is_program;
    Py_AddPendingCall(keep_ending, NULL);
}

/* Raises the exception that leaves the program without running its handlers. */
PyObject *ending_begin(void)
{
    ending_mark();
    PyErr_SetNone(guest.finished);
    return NULL;
}

void ending_clear(void)
{
    guest.ending = false;
    _PyEval_SkipsHandlers = NULL;
    Py_MakePendingCalls();
    /* An `except` block that was left this way never gave up its exception. */
    PyErr_SetHandledException(NULL);
}

/* ---- Tools and their calls ---- */

SPINE(call) int32_t spine_call(const char *request, size_t size, char *reply, size_t capacity);
SPINE(start) int32_t spine_start(const char *request, size_t size);
SPINE(wait) int32_t spine_wait(int64_t deadline, int32_t block);
SPINE(again) int32_t spine_again(void);
SPINE(take) int32_t spine_take(int32_t handle, char *reply, size_t capacity);
SPINE(drop) int32_t spine_drop(int32_t handle);
SPINE(hint) int32_t spine_hint(int32_t kind);

enum { AWAITABLE = 1 << 0, FINAL = 1 << 2 }; /* as in isolet.h */
enum { NO_FREE_HANDLE = -2, TURN_IS_CUT = -3, WANTS_SUMMARY = -4, SMALL_MESSAGE = 512 };

struct tool {
    PyObject ob_base;
    PyObject *name, *signature, *description;
    int flags;
};

void ending_begin_if_cut(void)
{
    if (spine_hint(0) == TURN_IS_CUT)
        ending_mark();
}

/* Takes the result of a wait, which the host may have interrupted to save the session. */
static int32_t waited(int32_t result)
{
    for (; result == WANTS_SUMMARY; result = spine_again())
        summary_give();
    return result;
}

static PyObject *refused(void)
{
    if (spine_hint(0) == TURN_IS_CUT)
        return ending_begin();
    return PyErr_Format(guest.tool_error, "the host refused the call");
}

PyObject *json_string(yyjson_val *string)
{
    return PyUnicode_DecodeUTF8(yyjson_get_str(string), (Py_ssize_t)yyjson_get_len(string), "replace");
}

static int encode_call(struct codec_text *text, struct tool *tool, PyObject *args, PyObject *kwargs)
{
    PyObject *list = PySequence_List(args);
    bool encoded = list && codec_append(text, "[", 1) == 0 && codec_encode_text(text, tool->name) == 0 &&
                   codec_append(text, ",", 1) == 0 && codec_encode(text, list, "args") == 0 &&
                   codec_append(text, ",", 1) == 0 &&
                   (kwargs ? codec_encode(text, kwargs, "kwargs") : codec_append(text, "{}", 2)) == 0 &&
                   codec_append(text, "]", 1) == 0;
    Py_XDECREF(list);
    if (!encoded)
        codec_text_clear(text);
    return encoded ? 0 : -1;
}

static struct codec_text new_request(char storage[static SMALL_MESSAGE])
{
    size_t limit = guest.message_limit;
    return (struct codec_text){
        .data = storage, .capacity = Py_MIN(SMALL_MESSAGE, limit), .limit = limit, .frames = guest.frames};
}

static PyObject *interpret(struct tool *tool, yyjson_val *reply)
{
    yyjson_val *value = yyjson_obj_get(reply, "value");
    if (value)
        return tool->flags & FINAL ? ending_begin() : codec_decode_value(value, guest.frames);
    yyjson_val *error = yyjson_obj_get(reply, "error");
    if (!error)
        return call_python("scout", "unknown", "()");
    PyObject *message = json_string(error);
    PyObject *failure = message ? PyObject_CallOneArg(guest.tool_error, message) : NULL;
    const char *type = yyjson_get_str(yyjson_obj_get(reply, "type"));
    if (failure &&
        (!type || discard(PyObject_CallMethod(failure, "add_note", "N",
                                              PyUnicode_FromFormat("The tool raised %s.", type))) == 0))
        PyErr_SetObject(guest.tool_error, failure);
    Py_XDECREF(failure);
    Py_XDECREF(message);
    return NULL;
}

/* `json` is parsed where it lies, and has room for yyjson's padding. */
static PyObject *decode_reply(struct tool *tool, char *json, size_t size)
{
    memset(json + size, 0, YYJSON_PADDING_SIZE);
    yyjson_read_err error;
    yyjson_doc *document = yyjson_read_opts(json, size, CODEC_READ_FLAGS | YYJSON_READ_INSITU, NULL, &error);
    if (!document && error.code == YYJSON_READ_ERROR_MEMORY_ALLOCATION)
        return PyErr_NoMemory();
    if (!document)
        return PyErr_Format(guest.tool_error, "the tool's reply is not JSON: %s", error.msg);
    PyObject *value = interpret(tool, yyjson_doc_get_root(document));
    yyjson_doc_free(document);
    return value;
}

/* Finishes a `call` or `take` that was offered `small` and returned `size`. */
static PyObject *receive(struct tool *tool, int32_t handle, char *small, int32_t size)
{
    if (size < 0)
        return refused();
    if (size <= SMALL_MESSAGE)
        return decode_reply(tool, small, (size_t)size);
    char *large = malloc((size_t)size + YYJSON_PADDING_SIZE);
    if (!large) {
        if (handle)
            spine_drop(handle);
        return PyErr_NoMemory();
    }
    bool taken = spine_take(handle, large, (size_t)size) == size;
    PyObject *value = taken ? decode_reply(tool, large, (size_t)size) : refused();
    free(large);
    return value;
}

static PyObject *tool_call(PyObject *self, PyObject *args, PyObject *kwargs)
{
    struct tool *tool = (struct tool *)self;
    if (guest.ending)
        return ending_begin();
    if (tool->flags & AWAITABLE)
        return call_python("calls", "UnawaitedToolCall", "(OON)", self, args,
                           kwargs ? PyDict_Copy(kwargs) : PyDict_New());
    char storage[SMALL_MESSAGE];
    struct codec_text request = new_request(storage);
    if (encode_call(&request, tool, args, kwargs) < 0)
        return guest.scout ? call_python("scout", "unsent", "(ON)", self, PyErr_GetRaisedException()) : NULL;
    char reply[SMALL_MESSAGE + YYJSON_PADDING_SIZE];
    int32_t size = waited(spine_call(request.data, request.size, reply, SMALL_MESSAGE));
    codec_text_clear(&request);
    return receive(tool, 0, reply, size);
}

static PyObject *tool_getattr(PyObject *self, PyObject *name)
{
    PyObject *value = PyObject_GenericGetAttr(self, name);
    if (value || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return value;
    PyErr_Clear();
    return call_python("tools", "attribute", "(OO)", self, name);
}

/* With this, `inspect` and `help` take a tool for a routine. */
static PyObject *tool_get(PyObject *self, PyObject *Py_UNUSED(instance), PyObject *Py_UNUSED(type))
{
    return Py_NewRef(self);
}

static PyObject *tool_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<tool %U>", ((struct tool *)self)->name);
}

static void tool_dealloc(PyObject *self)
{
    struct tool *tool = (struct tool *)self;
    Py_XDECREF(tool->name);
    Py_XDECREF(tool->signature);
    Py_XDECREF(tool->description);
    PyObject_Free(self);
}

static PyMemberDef tool_members[] = {
    {"__name__", Py_T_OBJECT_EX, offsetof(struct tool, name), Py_READONLY, NULL},
    {"__qualname__", Py_T_OBJECT_EX, offsetof(struct tool, name), Py_READONLY, NULL},
    {"__doc__", Py_T_OBJECT_EX, offsetof(struct tool, description), Py_READONLY, NULL},
    {"_signature", Py_T_OBJECT_EX, offsetof(struct tool, signature), Py_READONLY, NULL},
    {"_flags", Py_T_INT, offsetof(struct tool, flags), Py_READONLY, NULL},
    {0},
};

PyTypeObject tool_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "Tool",
    .tp_basicsize = sizeof(struct tool),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = tool_dealloc,
    .tp_repr = tool_repr,
    .tp_call = tool_call,
    .tp_getattro = tool_getattr,
    .tp_descr_get = tool_get,
    .tp_members = tool_members,
};

PyObject *tool_for_requests(void)
{
    PyObject *name = PyUnicode_FromString("<http>");
    struct tool *tool = name ? PyObject_New(struct tool, &tool_type) : NULL;
    if (tool)
        *tool = (struct tool){.ob_base = tool->ob_base, .name = name};
    return (PyObject *)tool;
}

/* Returns 1 if the tool's name can be its global's, and 0 if not. */
static int declare(yyjson_val *declaration)
{
    struct tool *tool = PyObject_New(struct tool, &tool_type);
    if (!tool)
        return -1;
    yyjson_val *description = yyjson_arr_get(declaration, 3);
    tool->name = json_string(yyjson_arr_get(declaration, 0));
    tool->flags = yyjson_get_int(yyjson_arr_get(declaration, 1));
    tool->signature = json_string(yyjson_arr_get(declaration, 2));
    tool->description = yyjson_get_len(description) ? json_string(description) : Py_None;
    int status = -1;
    if (!PyErr_Occurred() && PyDict_SetItem(guest.tools, tool->name, (PyObject *)tool) == 0)
        status = PyUnicode_IsIdentifier(tool->name) && !PySet_Contains(guest.reserved, tool->name);
    Py_DECREF(tool);
    return status;
}

static int declare_all(yyjson_val *declarations)
{
    bool all_plain = true;
    yyjson_arr_iter each = yyjson_arr_iter_with(declarations);
    for (yyjson_val *declaration; (declaration = yyjson_arr_iter_next(&each));) {
        int plain = declare(declaration);
        if (plain < 0)
            return -1;
        all_plain &= plain;
    }
    return all_plain ? PyDict_Update(guest.namespace, guest.tools)
                     : discard(call_python("tools", "bind", "()"));
}

int tools_declare(yyjson_val *declarations, bool keeps_variables)
{
    if (!PyDict_GET_SIZE(guest.tools) && guest.turn <= 1)
        return declare_all(declarations);
    PyObject *variables = call_python("tools", "forget", "()");
    int status = variables ? declare_all(declarations) : -1;
    if (status == 0 && keeps_variables)
        status = PyDict_Update(guest.namespace, variables);
    Py_XDECREF(variables);
    return status;
}

static PyObject *call_by_name(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    PyObject *name = PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : Py_None;
    if (!PyUnicode_Check(name))
        return PyErr_Format(PyExc_TypeError, "tool() takes the tool's name as its first argument");
    PyObject *tool;
    int found = PyDict_GetItemRef(guest.tools, name, &tool);
    if (found <= 0)
        return found < 0 ? NULL : call_python("tools", "missing", "(O)", name);
    PyObject *rest = PyTuple_GetSlice(args, 1, PyTuple_GET_SIZE(args));
    PyObject *value = rest ? PyObject_Call(tool, rest, kwargs) : NULL;
    Py_XDECREF(rest);
    Py_DECREF(tool);
    return value;
}

static PyObject *call_start(PyObject *Py_UNUSED(module), PyObject *parameters)
{
    struct tool *tool;
    PyObject *args;
    PyObject *kwargs;
    if (!PyArg_ParseTuple(parameters, "O!OO!", &tool_type, &tool, &args, &PyDict_Type, &kwargs))
        return NULL;
    if (guest.ending)
        return ending_begin();
    char storage[SMALL_MESSAGE];
    struct codec_text request = new_request(storage);
    if (encode_call(&request, tool, args, kwargs) < 0)
        return NULL;
    int32_t handle = spine_start(request.data, request.size);
    codec_text_clear(&request);
    if (handle == NO_FREE_HANDLE)
        Py_RETURN_NONE;
    return handle < 0 ? refused() : PyLong_FromLong(handle);
}

static PyObject *call_wait(PyObject *Py_UNUSED(module), PyObject *parameters)
{
    long long deadline;
    int block;
    if (!PyArg_ParseTuple(parameters, "Lp", &deadline, &block))
        return NULL;
    if (guest.ending && block)
        return ending_begin();
    int32_t handle = waited(spine_wait(deadline, block));
    return handle < 0 ? refused() : PyLong_FromLong(handle);
}

static PyObject *call_take(PyObject *Py_UNUSED(module), PyObject *parameters)
{
    struct tool *tool;
    int handle;
    if (!PyArg_ParseTuple(parameters, "O!i", &tool_type, &tool, &handle))
        return NULL;
    char reply[SMALL_MESSAGE + YYJSON_PADDING_SIZE];
    return receive(tool, handle, reply, spine_take(handle, reply, SMALL_MESSAGE));
}

static PyObject *call_drop(PyObject *Py_UNUSED(module), PyObject *parameters)
{
    int handle;
    if (!PyArg_ParseTuple(parameters, "i", &handle))
        return NULL;
    return spine_drop(handle) < 0 ? refused() : Py_None;
}

static PyObject *give_hint(PyObject *Py_UNUSED(module), PyObject *parameters)
{
    int kind;
    if (!PyArg_ParseTuple(parameters, "i", &kind))
        return NULL;
    spine_hint(kind);
    Py_RETURN_NONE;
}

static PyObject *is_scout(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(guest.scout);
}

PyMethodDef tool_functions[] = {
    {"tool", _PyCFunction_CAST(call_by_name), METH_VARARGS | METH_KEYWORDS,
     "tool($module, name, /, *args, **kwargs)\n--\n\nCall the host's tool of this name."},
    {"start", call_start, METH_VARARGS, NULL},
    {"wait", call_wait, METH_VARARGS, NULL},
    {"take", call_take, METH_VARARGS, NULL},
    {"drop", call_drop, METH_VARARGS, NULL},
    {"hint", give_hint, METH_VARARGS, NULL},
    {"is_scout", is_scout, METH_NOARGS, NULL},
    {0},
};
