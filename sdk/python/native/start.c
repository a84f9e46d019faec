/* Starts runs: of Python, on an engine or in a session, and of compiled programs. Most of the work is to turn
 * Python's arguments into the library's structs. The library reads those while other threads run Python, so
 * they point only into objects that cannot change. A list, `kept`, holds what had to be made for that. */
#include "native.h"

#include "wire/limits.h"

/* ---- Text, files and lists ---- */

PyObject *keep(PyObject **kept, PyObject *object)
{
    if (!object)
        return NULL;
    if (!*kept)
        *kept = PyList_New(0);
    int status = *kept ? PyList_Append(*kept, object) : -1;
    Py_DECREF(object);
    return status < 0 ? NULL : object;
}

void *keep_array(PyObject **kept, Py_ssize_t count, size_t size)
{
    PyObject *memory = keep(kept, PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)size));
    return memory ? PyByteArray_AsString(memory) : NULL;
}

int wrong_type(const char *what, const char *wanted, PyObject *object)
{
    PyErr_Format(PyExc_TypeError, "%s must be %s, not %R", what, wanted, Py_TYPE(object));
    return -1;
}

int bytes_from(PyObject *object, const char *what, PyObject **kept, isolet_bytes *out)
{
    if (PyUnicode_Check(object)) {
        Py_ssize_t size;
        out->data = PyUnicode_AsUTF8AndSize(object, &size);
        if (out->data) {
            out->size = (size_t)size;
            return 0;
        }
        PyErr_Clear();
        object = keep(kept, PyUnicode_AsEncodedString(object, "utf-8", "surrogatepass"));
    } else if (PyByteArray_Check(object) || PyMemoryView_Check(object)) {
        object = keep(kept, PyBytes_FromObject(object));
    } else if (!PyBytes_Check(object)) {
        return wrong_type(what, "str or bytes", object);
    }
    if (!object)
        return -1;
    *out = (isolet_bytes){PyBytes_AsString(object), (size_t)PyBytes_Size(object)};
    return 0;
}

const char *string_from(PyObject *object, PyObject **kept)
{
    PyObject *bytes;
    return PyUnicode_FSConverter(object, &bytes) && keep(kept, bytes) ? PyBytes_AsString(bytes) : NULL;
}

/* A {path: content} mapping, or None. */
static int files_from(PyObject *mapping, PyObject **kept, const isolet_file **files, size_t *count)
{
    if (mapping == Py_None)
        return 0;
    if (!PyObject_HasAttrString(mapping, "items"))
        return wrong_type("files", "a mapping of paths to bytes", mapping);
    PyObject *items = keep(kept, PyMapping_Items(mapping));
    isolet_file *array = items ? keep_array(kept, PyList_Size(items), sizeof *array) : NULL;
    if (!array)
        return -1;
    for (Py_ssize_t i = 0; i < PyList_Size(items); i++) {
        PyObject *path, *content;
        if (!PyArg_UnpackTuple(PyList_GetItem(items, i), "files", 2, 2, &path, &content))
            return -1;
        array[i].path = string_from(path, kept);
        if (!array[i].path || bytes_from(content, "a file's content", kept, &array[i].content) < 0)
            return -1;
    }
    *files = array;
    *count = (size_t)PyList_Size(items);
    return 0;
}

int strings_from(PyObject *sequence, const char *what, PyObject **kept, const char *const **strings,
                 size_t *count)
{
    if (sequence == Py_None)
        return 0;
    if (PyUnicode_Check(sequence) || !PySequence_Check(sequence))
        return wrong_type(what, "a list of str", sequence);
    PyObject *items = keep(kept, PySequence_Tuple(sequence));
    const char **array = items ? (const char **)keep_array(kept, PyTuple_Size(items), sizeof *array) : NULL;
    if (!array)
        return -1;
    for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++) {
        array[i] = string_from(PyTuple_GetItem(items, i), kept);
        if (!array[i])
            return -1;
    }
    *strings = array;
    *count = (size_t)PyTuple_Size(items);
    return 0;
}

int env_from(PyObject *mapping, PyObject **kept, const char *const **env, size_t *count)
{
    if (mapping == Py_None)
        return 0;
    PyObject *job = keep(kept, PyImport_ImportModule("isolet._job"));
    PyObject *entries = job ? keep(kept, PyObject_CallMethod(job, "env_entries", "(O)", mapping)) : NULL;
    return entries ? strings_from(entries, "env", kept, env, count) : -1;
}

/* ---- Limits ---- */

static int pack_limit(const struct limit *limit, PyObject *value, isolet_limits *limits)
{
    bool is_time = limit->kind == LIMIT_SECONDS;
    double number = PyFloat_AsDouble(value);
    if (PyErr_Occurred() || !(is_time ? number > 0 : number >= 0)) {
        PyObject *type = PyErr_Occurred() ? PyExc_TypeError : PyExc_ValueError;
        PyErr_Clear();
        PyErr_Format(type, "the %s limit must be a number %s, not %R", limit->name,
                     is_time ? "above 0" : "from 0 up", value);
        return -1;
    }
    if (is_time)
        *limit_seconds(limits, limit) = number;
    else
        *limit_amount(limits, limit) = (uint64_t)(number < 0x1p62 ? number : 0x1p62);
    return 0;
}

/* A Limits object checks its fields once, with this, and keeps the bytes as `_packed`. */
PyObject *pack_limits(PyObject *Py_UNUSED(module), PyObject *limits)
{
    isolet_limits packed = ISOLET_LIMITS_INIT;
    for (size_t i = 0; limits != Py_None && i < LIMIT_ROWS; i++) {
        PyObject *value = PyObject_GetAttrString(limits, limit_table[i].name);
        int status = value ? pack_limit(&limit_table[i], value, &packed) : -1;
        Py_XDECREF(value);
        if (status < 0)
            return NULL;
    }
    return PyBytes_FromStringAndSize((const char *)&packed, sizeof packed);
}

int limits_from(PyObject *object, isolet_limits *limits)
{
    *limits = (isolet_limits)ISOLET_LIMITS_INIT;
    if (object == Py_None)
        return 0;
    PyObject *packed = PyObject_GetAttr(object, names.packed);
    bool is_limits = packed && PyBytes_Check(packed) && PyBytes_Size(packed) == sizeof *limits;
    if (is_limits)
        memcpy(limits, PyBytes_AsString(packed), sizeof *limits);
    Py_XDECREF(packed);
    PyErr_Clear();
    return is_limits ? 0 : wrong_type("limits", "an isolet.Limits", object);
}

/* ---- Python ---- */

enum { QUICK_COPY = 16 << 10 };

/* The library's options, and all that they point to. */
struct start {
    isolet_run_options options;
    isolet_limits limits;
    struct codec_text inputs;
    PyObject *kept;
};

static int read_inputs(struct start *start, PyObject *inputs)
{
    if (inputs == Py_None)
        return 0;
    if (!PyDict_Check(inputs))
        inputs = keep(&start->kept, PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, inputs, NULL));
    if (!inputs)
        return -1;
    if (!PyArg_ValidateKeywordArguments(inputs)) {
        PyErr_SetString(PyExc_TypeError, "inputs must be a dict whose keys are str");
        return -1;
    }
    start->inputs.limit = start->limits.message;
    if (stack_encode(&start->inputs, inputs, "inputs") < 0)
        return -1;
    start->options.inputs = (isolet_bytes){start->inputs.data, start->inputs.size};
    return 0;
}

static int read_argv(struct start *start, PyObject *argv)
{
    const char *const *strings = NULL;
    size_t count = 0;
    if (strings_from(argv, "argv", &start->kept, &strings, &count) < 0)
        return -1;
    if (count) {
        start->options.name = strings[0];
        start->options.args = strings + 1;
        start->options.arg_count = count - 1;
    }
    return 0;
}

static int read_returns(struct start *start, PyObject *name)
{
    if (name == Py_None)
        return 0;
    for (isolet_returns each = 0; PyUnicode_Check(name) && isolet_returns_name(each); each++) {
        start->options.returns = each;
        if (PyUnicode_CompareWithASCIIString(name, isolet_returns_name(each)) == 0)
            return 0;
    }
    PyErr_Format(PyExc_ValueError,
                 "returns must be 'value', 'display', 'text', 'brief' or 'nothing', not %.100R", name);
    return -1;
}

static int64_t latest_reading(void *context)
{
    return ((const struct run_object *)context)->now;
}

/* The keyword arguments of isolet.run that the library needs. Python has refused any unknown name. */
enum {
    INPUTS,
    LIMITS,
    FILES,
    ON_OUTPUT,
    EARLY_READS,
    SEED,
    CLOCK,
    ARGV,
    RETURNS,
    FRAMES,
    STDIN,
    ENV,
    WIDE_MAXSIZE,
    MOUNTS,
    NETWORK,
    KEYWORD_COUNT
};

static const char *const keyword_names[KEYWORD_COUNT] = {
    [INPUTS] = "inputs",
    [LIMITS] = "limits",
    [FILES] = "files",
    [ON_OUTPUT] = "on_output",
    [EARLY_READS] = "early_reads",
    [SEED] = "seed",
    [CLOCK] = "clock",
    [ARGV] = "argv",
    [RETURNS] = "returns",
    [FRAMES] = "frames",
    [STDIN] = "stdin",
    [ENV] = "env",
    [WIDE_MAXSIZE] = "wide_maxsize",
    [MOUNTS] = "mounts",
    [NETWORK] = "network",
};

/* Borrows from `dict`. Most runs have few options, so walking those is quicker than looking up each name. */
static void find_keywords(PyObject *dict, PyObject **given)
{
    for (size_t i = 0; i < KEYWORD_COUNT; i++)
        given[i] = i == EARLY_READS ? Py_True : Py_None;
    PyObject *name, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &name, &value);) {
        size_t i = 0;
        while (i < KEYWORD_COUNT && PyUnicode_CompareWithASCIIString(name, keyword_names[i]) != 0)
            i++;
        if (i < KEYWORD_COUNT)
            given[i] = value;
    }
}

static int read_keywords(struct start *start, PyObject *const *given, struct run_object *run)
{
    isolet_run_options *options = &start->options;
    options->limits = given[LIMITS] == Py_None ? NULL : &start->limits;
    if (given[ON_OUTPUT] != Py_None)
        options->flags |= ISOLET_RUN_OUTPUT_EVENTS;
    if (!PyObject_IsTrue(given[EARLY_READS]))
        options->flags |= ISOLET_RUN_NO_EARLY_READS;
    run->frames = start->inputs.frames =
        given[FRAMES] != Py_None && !PyErr_Occurred() && PyObject_IsTrue(given[FRAMES]) > 0;
    options->flags |= run->frames ? ISOLET_RUN_FRAMES : 0;
    if (given[WIDE_MAXSIZE] != Py_None && !PyErr_Occurred() && PyObject_IsTrue(given[WIDE_MAXSIZE]) > 0)
        options->flags |= ISOLET_RUN_WIDE_MAXSIZE;
    if (given[SEED] != Py_None && !PyErr_Occurred()) {
        options->flags |= ISOLET_RUN_SEEDED;
        options->seed = PyLong_AsUnsignedLongLongMask(given[SEED]);
    }
    if (given[CLOCK] != Py_None) {
        run->clock = Py_NewRef(given[CLOCK]);
        options->clock = latest_reading;
        options->clock_context = run;
    }
    bool failed =
        PyErr_Occurred() || run_read_clock(run) < 0 || read_inputs(start, given[INPUTS]) < 0 ||
        read_argv(start, given[ARGV]) < 0 || read_returns(start, given[RETURNS]) < 0 ||
        files_from(given[FILES], &start->kept, &options->files, &options->file_count) < 0 ||
        (given[STDIN] != Py_None && bytes_from(given[STDIN], "stdin", &start->kept, &options->input) < 0) ||
        env_from(given[ENV], &start->kept, &options->env, &options->env_count) < 0 ||
        mounts_from(given[MOUNTS], &start->kept, &run->mounts, &options->mounts) < 0 ||
        network_from(given[NETWORK], &start->kept, &options->network) < 0;
    return failed ? -1 : 0;
}

/* When resuming on an engine, the "source" is the saved run. */
static isolet_status begin(PyObject *owner, bool resuming, isolet_run_options *options,
                           struct run_object *run)
{
    if (run->session)
        return (resuming ? isolet_session_resume : isolet_session_start)(run->session->session, options,
                                                                         &run->run);
    isolet_engine *engine = engine_of(owner);
    return resuming ? isolet_run_resume(engine, options->source, options, &run->run)
                    : isolet_run_start(engine, options, &run->run);
}

/* Starting only copies the options, and taking the GIL back from another thread costs more than a small copy.
 */
static bool is_quick(const isolet_run_options *options)
{
    return options->file_count == 0 &&
           options->source.size + options->inputs.size + options->input.size < QUICK_COPY;
}

static int claim_owner(PyObject *owner, struct run_object *run)
{
    if (Py_TYPE(owner) == engine_type)
        return 0;
    if (Py_TYPE(owner) != session_type) {
        PyErr_BadArgument();
        return -1;
    }
    if (session_claim((struct session_object *)owner) < 0)
        return -1;
    run->session = (struct session_object *)Py_NewRef(owner);
    return 0;
}

/* Takes `run` and `kept`. */
static PyObject *started(struct run_object *run, PyObject *kept, isolet_status status)
{
    if (status != ISOLET_OK)
        raise_status(status);
    Py_XDECREF(kept);
    if (run && !run->run)
        Py_CLEAR(run);
    return (PyObject *)run;
}

PyObject *start_run(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    enum { OWNER, RESUMING, SOURCE, SOURCE_FLAGS, TOOLS, OPTIONS, ARGUMENT_COUNT };
    if (count != ARGUMENT_COUNT || !PyDict_Check(args[OPTIONS]))
        return PyErr_Format(PyExc_TypeError, "start_run got the wrong arguments");
    PyObject *given[KEYWORD_COUNT];
    find_keywords(args[OPTIONS], given);
    struct start start = {.options = ISOLET_RUN_OPTIONS_INIT};
    start.options.flags = (uint32_t)PyLong_AsUnsignedLongMask(args[SOURCE_FLAGS]);
    struct run_object *run = limits_from(given[LIMITS], &start.limits) < 0 ? NULL : run_new(&start.limits);
    bool is_ready = run && tools_from(args[TOOLS], &start.options.tools) == 0 &&
                    bytes_from(args[SOURCE], "the source", &start.kept, &start.options.source) == 0 &&
                    read_keywords(&start, given, run) == 0 && claim_owner(args[OWNER], run) == 0;
    bool resuming = args[RESUMING] == Py_True;
    isolet_status status = ISOLET_OK;
    if (is_ready && !resuming && is_quick(&start.options))
        status = begin(args[OWNER], resuming, &start.options, run);
    else if (is_ready)
        WITHOUT_GIL(status = begin(args[OWNER], resuming, &start.options, run));
    codec_text_clear(&start.inputs);
    isolet_mounts_free(start.options.mounts);
    return started(run, start.kept, status);
}

/* ---- Compiled programs ---- */

PyObject *start_wasm(PyObject *Py_UNUSED(module), PyObject *args)
{
    isolet_wasm_options options = ISOLET_WASM_OPTIONS_INIT;
    isolet_limits limits;
    PyObject *engine, *module_bytes, *arguments, *env, *input, *files, *given_limits, *kept = NULL;
    bool failed =
        !PyArg_ParseTuple(args, "O!OsOOOOOI:run_wasm", engine_type, &engine, &module_bytes, &options.name,
                          &arguments, &env, &input, &files, &given_limits, &options.flags) ||
        bytes_from(module_bytes, "the module", &kept, &options.module) < 0 ||
        strings_from(arguments, "args", &kept, &options.args, &options.arg_count) < 0 ||
        env_from(env, &kept, &options.env, &options.env_count) < 0 ||
        bytes_from(input, "stdin", &kept, &options.input) < 0 ||
        files_from(files, &kept, &options.files, &options.file_count) < 0 ||
        limits_from(given_limits, &limits) < 0;
    options.limits = &limits;
    struct run_object *run = failed ? NULL : run_new(&limits);
    isolet_status status = ISOLET_OK;
    if (run)
        WITHOUT_GIL(status = isolet_wasm_start(engine_of(engine), &options, &run->run));
    return started(run, kept, status);
}

static PyObject *reply_collect(const isolet_run *run, struct receiver Py_UNUSED(receiver))
{
    const isolet_isolated_reply *reply = isolet_isolated_result(run);
    return Py_BuildValue("sN", isolet_isolated_code_name(reply->code), text_object(reply->text));
}

PyObject *start_isolated(PyObject *Py_UNUSED(module), PyObject *args)
{
    static const isolet_limits limits = ISOLET_LIMITS_INIT;
    isolet_isolated_options options = ISOLET_ISOLATED_OPTIONS_INIT;
    PyObject *engine, *runner, *scope, *digest, *program, *input, *permitted, *bound, *kept = NULL;
    long long memory = 0;
    bool failed =
        !PyArg_ParseTuple(args, "O!OOOOOOOdL:run_isolated", engine_type, &engine, &runner, &scope, &digest,
                          &program, &input, &permitted, &bound, &options.cpu, &memory) ||
        bytes_from(runner, "the runner", &kept, &options.runner) < 0 ||
        bytes_from(scope, "the scope", &kept, &options.scope) < 0 ||
        bytes_from(digest, "the digest", &kept, &options.digest) < 0 ||
        bytes_from(program, "the program", &kept, &options.program) < 0 ||
        bytes_from(input, "the input", &kept, &options.input) < 0 ||
        strings_from(permitted, "runners", &kept, &options.permitted, &options.permitted_count) < 0 ||
        strings_from(bound, "bound", &kept, &options.bound, &options.bound_count) < 0;
    if (!failed && memory < 0)
        failed = !PyErr_Format(PyExc_ValueError, "the memory limit must be from 0 up, not %lld", memory);
    options.memory = (uint64_t)memory;
    struct run_object *run = failed ? NULL : run_new(&limits);
    isolet_status status = ISOLET_OK;
    if (run) {
        run->collect = reply_collect;
        WITHOUT_GIL(status = isolet_isolated_start(engine_of(engine), &options, &run->run));
    }
    return started(run, kept, status);
}
