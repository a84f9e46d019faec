/* Results and calls as Python objects. */
#include "native.h"
#include "src/os/pages.h"

PyObject *text_object(isolet_bytes text)
{
    return PyUnicode_DecodeUTF8(text.size ? text.data : "", (Py_ssize_t)text.size, "replace");
}

static PyObject *bytes_object(isolet_bytes bytes)
{
    PyObject *object = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)bytes.size);
    if (object && bytes.size) {
        os_expect_to_fill(PyBytes_AsString(object), bytes.size);
        memcpy(PyBytes_AsString(object), bytes.data, bytes.size);
    }
    return object;
}

PyObject *buffer_object(isolet_buffer *buffer)
{
    PyObject *bytes = bytes_object((isolet_bytes){buffer->data, buffer->size});
    isolet_buffer_free(buffer);
    return bytes;
}

PyObject *tuple_object(PyObject *const *items, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; i < count; i++) {
        if (!tuple)
            Py_XDECREF(items[i]);
        else if (!items[i] || PyTuple_SetItem(tuple, (Py_ssize_t)i, items[i]) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *take_exception(void)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(traceback);
    Py_XDECREF(type);
    return error;
}

PyObject *value_object(isolet_bytes json, struct receiver receiver, bool *is_repr)
{
    bool paused = collector_pause(json.size);
    PyObject *value = stack_decode(json, receiver, is_repr);
    collector_resume(paused);
    return value;
}

static int decode_arguments(const isolet_call *call, struct receiver receiver, PyObject **args,
                            PyObject **kwargs)
{
    PyObject *list = stack_decode(call->args, receiver, NULL);
    *args = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    if (!*args)
        return -1;
    *kwargs = call->kwargs.size == 2 ? PyDict_New() : stack_decode(call->kwargs, receiver, NULL);
    if (*kwargs && PyDict_CheckExact(*kwargs) && PyArg_ValidateKeywordArguments(*kwargs))
        return 0;
    if (*kwargs)
        PyErr_SetString(PyExc_ValueError, "a call's keywords must be strings");
    Py_CLEAR(*kwargs);
    Py_CLEAR(*args);
    return -1;
}

int call_arguments(const isolet_call *call, struct receiver receiver, PyObject **args, PyObject **kwargs)
{
    bool paused = collector_pause(call->args.size + call->kwargs.size);
    int status = decode_arguments(call, receiver, args, kwargs);
    collector_resume(paused);
    return status;
}

/* Takes `item`; `*list` becomes NULL on failure. */
static void append(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *files_object(const isolet_result *result)
{
    PyObject *files = PyDict_New();
    for (size_t i = 0; files && i < result->file_count; i++) {
        PyObject *content = bytes_object(result->files[i].content);
        if (!content || PyDict_SetItemString(files, result->files[i].path, content) < 0)
            Py_CLEAR(files);
        Py_XDECREF(content);
    }
    return files;
}

static PyObject *deleted_object(const isolet_result *result)
{
    PyObject *paths = PyList_New(0);
    for (size_t i = 0; paths && i < result->deleted_count; i++)
        append(&paths, PyUnicode_FromString(result->deleted[i]));
    return paths;
}

/* Few callers look at the calls, so they leave as one string of bytes, which unpack_calls reads:
 * for each, this header and then its name, args and kwargs. */
struct packed_call {
    uint64_t id, state, flags, wasted;
    double start, end;
    uint64_t sizes[3];
};

enum { PACKED_EARLY = 1, PACKED_FRAMES = 2 };

static char *pack_call(char *at, const isolet_call *call, bool frames)
{
    const isolet_bytes parts[] = {isolet_text(call->name), call->args, call->kwargs};
    struct packed_call header = {call->id,
                                 call->state,
                                 (call->early ? PACKED_EARLY : 0) | (frames ? PACKED_FRAMES : 0),
                                 call->wasted,
                                 call->start,
                                 call->end,
                                 {parts[0].size, parts[1].size, parts[2].size}};
    at = mempcpy(at, &header, sizeof header);
    for (size_t i = 0; i < COUNT(parts); i++)
        if (parts[i].size)
            at = mempcpy(at, parts[i].data, parts[i].size);
    return at;
}

static PyObject *calls_object(const isolet_result *result, bool frames)
{
    size_t size = 0;
    for (size_t i = 0; i < result->call_count; i++) {
        const isolet_call *call = result->calls[i];
        size += sizeof(struct packed_call) + strlen(call->name) + call->args.size + call->kwargs.size;
    }
    PyObject *packed = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    char *at = packed ? PyBytes_AsString(packed) : NULL;
    for (size_t i = 0; at && i < result->call_count; i++)
        at = pack_call(at, result->calls[i], frames);
    return packed;
}

/* Takes the next `size` bytes from `rest`, if it has them. */
static bool take(isolet_bytes *rest, size_t size, isolet_bytes *part)
{
    if (size > rest->size)
        return false;
    *part = (isolet_bytes){rest->data, size};
    *rest = (isolet_bytes){rest->data + size, rest->size - size};
    return true;
}

/* The arguments are empty if they were not kept, or were refused when the call was made. */
static PyObject *unpack_call(isolet_bytes *rest)
{
    struct packed_call header;
    isolet_bytes head, name;
    isolet_call call = {0};
    bool has_header = take(rest, sizeof header, &head);
    if (has_header)
        memcpy(&header, head.data, sizeof header);
    if (!has_header || !take(rest, header.sizes[0], &name) || !take(rest, header.sizes[1], &call.args) ||
        !take(rest, header.sizes[2], &call.kwargs))
        return PyErr_Format(PyExc_ValueError, "the record of the calls is cut short");
    PyObject *args, *kwargs;
    if (decode_arguments(&call, (struct receiver){stack_room(), header.flags & PACKED_FRAMES, NULL}, &args,
                         &kwargs) < 0) {
        if (!PyErr_ExceptionMatches(PyExc_ValueError))
            return NULL;
        PyErr_Clear();
        args = PyTuple_New(0);
        kwargs = PyDict_New();
    }
    return Py_BuildValue("KNNNiNNdd", (unsigned long long)header.id, text_object(name), args, kwargs,
                         (int)header.state, PyBool_FromLong((header.flags & PACKED_EARLY) != 0),
                         PyBool_FromLong(header.wasted != 0), header.start, header.end);
}

/* All in one pause, since many small calls make as many containers as one large one. */
PyObject *unpack_calls(PyObject *Py_UNUSED(module), PyObject *packed)
{
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(packed, &data, &size) < 0)
        return NULL;
    isolet_bytes rest = {data, (size_t)size};
    bool paused = collector_pause(rest.size);
    PyObject *calls = PyList_New(0);
    while (calls && rest.size)
        append(&calls, unpack_call(&rest));
    collector_resume(paused);
    return calls;
}

/* Few callers look at the stats, so they leave as bytes, which _records.unpack_stats reads. */
static PyObject *stats_object(const isolet_stats *stats)
{
    struct {
        double cpu, wall;
        uint64_t counts[5];
        char restore[8];
    } packed = {
        stats->cpu,
        stats->wall,
        {stats->memory, stats->calls, stats->early_started, stats->early_claimed, stats->early_wasted},
        ""};
    strncpy(packed.restore, isolet_restore_name(stats->restore), sizeof packed.restore - 1);
    return bytes_object((isolet_bytes){(const char *)&packed, sizeof packed});
}

/* The pause is for all of the calls, whatever their size. */
static PyObject *pending_object(const isolet_result *result, struct receiver receiver)
{
    bool paused = collector_pause(SIZE_MAX);
    PyObject *pending = PyList_New(0);
    for (size_t i = 0; pending && i < result->call_count; i++) {
        const isolet_call *call = result->calls[i];
        PyObject *args, *kwargs;
        if (call->state == ISOLET_CALL_OPEN)
            append(&pending,
                   call_arguments(call, receiver, &args, &kwargs) < 0
                       ? NULL
                       : Py_BuildValue("KsNN", (unsigned long long)call->id, call->name, args, kwargs));
    }
    collector_resume(paused);
    return pending;
}

/* What the outcome carries: the value, the pending calls, or the error's type, message and traceback. */
static PyObject *payload_object(const isolet_result *result, struct receiver receiver, bool *is_repr)
{
    if (result->outcome == ISOLET_OUTCOME_OK)
        return value_object(result->value, receiver, is_repr);
    if (result->outcome == ISOLET_OUTCOME_PAUSED)
        return pending_object(result, receiver);
    return Py_BuildValue("NNN", text_object(result->error_type), text_object(result->error_message),
                         text_object(result->traceback));
}

/* A value that the decoder refuses is the program's failure, not the caller's. */
static PyObject *refusal_object(void)
{
    PyObject *error = take_exception();
    PyObject *message = PyUnicode_FromFormat("a value cannot cross the sandbox: %S", error);
    Py_DECREF(error);
    return Py_BuildValue("sNs", "ValueError", message, "");
}

PyObject *result_collect(const isolet_run *run, struct receiver receiver)
{
    const isolet_result *result = isolet_run_result(run);
    if (warn_of_divergence(result->warning) < 0)
        return NULL;
    bool is_repr = result->value_is_repr;
    PyObject *payload = payload_object(result, receiver, &is_repr);
    bool refused = !payload && PyErr_ExceptionMatches(PyExc_ValueError);
    if (refused)
        payload = refusal_object();
    if (!payload)
        return NULL;
    const char *outcome = isolet_outcome_name(refused ? ISOLET_OUTCOME_EXCEPTION : result->outcome);
    return TUPLE_OF(
        PyUnicode_FromString(outcome), payload, text_object(result->out), text_object(result->err),
        PyLong_FromLong(result->truncated), PyLong_FromLong(is_repr), PyLong_FromLong(result->rolled_back),
        PyLong_FromLongLong(refused ? 1 : (long long)result->exit_code), files_object(result),
        deleted_object(result), calls_object(result, receiver.frames), stats_object(result->stats),
        result->displays.size > strlen("[]") ? bytes_object(result->displays) : Py_NewRef(Py_None),
        receiver.mounts ? TUPLE_OF(bytes_object(result->changes), Py_NewRef(receiver.mounts))
                        : Py_NewRef(Py_None));
}
