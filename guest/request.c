/* Sets a turn up from the host's request. */
#include "guest.h"

enum { HEADER_POOL = 2048 };

static int set_argv(yyjson_val *name, yyjson_val *args)
{
    PyObject *argv = args ? codec_decode_value(args) : PyList_New(0);
    PyObject *first = name ? json_string(name) : Py_NewRef(guest.name);
    int status = argv && first && PyList_Insert(argv, 0, first) == 0 ? PySys_SetObject("argv", argv) : -1;
    Py_XDECREF(first);
    Py_XDECREF(argv);
    return status;
}

/* Each turn's source has a name of its own, because tracebacks find lines by name. */
static PyObject *source_name(yyjson_val *name)
{
    if (!name)
        return guest.turn ? PyUnicode_FromFormat("<turn %llu>", guest.turn) : Py_NewRef(guest.name);
    if (guest.turn > 1)
        return PyUnicode_FromFormat("%s (turn %llu)", yyjson_get_str(name), guest.turn);
    return json_string(name);
}

static int set_names(yyjson_val *header)
{
    yyjson_val *name = yyjson_obj_get(header, "name");
    yyjson_val *args = yyjson_obj_get(header, "args");
    if (!name && !args && !guest.turn)
        return 0;
    PyObject *text = source_name(name);
    if (!text)
        return -1;
    Py_SETREF(guest.name, text);
    if (PyDict_SetItemString(guest.namespace, "__file__", text) < 0)
        return -1;
    return name || args ? set_argv(name, args) : 0;
}

static int apply_header(const char *json, size_t size)
{
    void *pool[HEADER_POOL / sizeof(void *)];
    yyjson_alc on_stack;
    bool fits = yyjson_read_max_memory_usage(size, 0) <= sizeof pool;
    yyjson_alc_pool_init(&on_stack, pool, sizeof pool);
    yyjson_doc *document = yyjson_read_opts((char *)json, size, 0, fits ? &on_stack : NULL, NULL);
    if (!document) {
        PyErr_NoMemory();
        return -1;
    }
    yyjson_val *header = yyjson_doc_get_root(document);
    yyjson_val *tools = yyjson_obj_get(header, "tools");
    uint64_t limit = yyjson_get_uint(yyjson_obj_get(header, "message"));
    guest.message_limit = (size_t)Py_MIN(limit, INT32_MAX);
    guest.turn = yyjson_get_uint(yyjson_obj_get(header, "turn"));
    guest.scout = yyjson_get_bool(yyjson_obj_get(header, "scout"));
    int is_file = yyjson_get_bool(yyjson_obj_get(header, "file"));
    bool failed = set_names(header) < 0 || (tools && tools_declare(tools) < 0);
    yyjson_doc_free(document);
    return failed ? -1 : is_file;
}

/* A turn without inputs leaves `inputs` alone: an earlier turn may have used the name for its own ends. */
static int apply_inputs(const char *json, size_t size)
{
    if (size <= strlen("{}"))
        return 0;
    PyObject *inputs = codec_decode(json, size);
    if (!inputs)
        return -1;
    int status = PyDict_Update(guest.namespace, inputs);
    if (status == 0)
        status = PyDict_SetItemString(guest.namespace, "inputs", inputs);
    Py_DECREF(inputs);
    return status;
}

int request_apply(const char *bytes, size_t size, struct request *request)
{
    size_t header_size = strlen(bytes);
    const char *inputs = bytes + header_size + 1;
    size_t inputs_size = strlen(inputs);
    request->source = inputs + inputs_size + 1;
    request->source_size = size - (size_t)(request->source - bytes) - 1;
    int is_file = apply_header(bytes, header_size);
    request->is_file = is_file > 0;
    platform_begin_turn();
    return is_file < 0 ? -1 : apply_inputs(inputs, inputs_size);
}
