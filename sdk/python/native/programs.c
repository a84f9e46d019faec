/* Starting compiled programs, and asking about their cache. */
#include "native.h"

static isolet_engine *engine_of(PyObject *object)
{
    return ((struct engine *)object)->engine;
}

/* Takes `run` and `kept`. */
static PyObject *started(struct run *run, PyObject *kept, isolet_status status)
{
    if (status != ISOLET_OK)
        raise_status(status);
    Py_XDECREF(kept);
    if (run && !run->run)
        Py_CLEAR(run);
    return (PyObject *)run;
}

PyObject *start_wasm(PyObject *Py_UNUSED(module), PyObject *args)
{
    isolet_wasm_options options = ISOLET_WASM_OPTIONS_INIT;
    isolet_limits limits;
    PyObject *engine, *module_bytes, *arguments, *env, *input, *files, *packed, *kept = NULL;
    bool failed =
        !PyArg_ParseTuple(args, "O!OsOOOOOI:run_wasm", engine_type, &engine, &module_bytes, &options.name,
                          &arguments, &env, &input, &files, &packed, &options.flags) ||
        bytes_from(module_bytes, "the module", &kept, &options.module) < 0 ||
        strings_from(arguments, "args", &kept, &options.args, &options.arg_count) < 0 ||
        strings_from(env, "env", &kept, &options.env, &options.env_count) < 0 ||
        bytes_from(input, "stdin", &kept, &options.input) < 0 ||
        files_from(files, &kept, &options.files, &options.file_count) < 0 || limits_from(packed, &limits) < 0;
    options.limits = &limits;
    struct run *run = failed ? NULL : run_new(&limits);
    isolet_status status = ISOLET_OK;
    if (run)
        WITHOUT_GIL(status = isolet_wasm_start(engine_of(engine), &options, &run->run));
    return started(run, kept, status);
}

static PyObject *reply_collect(const isolet_run *run, size_t Py_UNUSED(room))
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
    struct run *run = failed ? NULL : run_new(&limits);
    isolet_status status = ISOLET_OK;
    if (run) {
        run->collect = reply_collect;
        WITHOUT_GIL(status = isolet_isolated_start(engine_of(engine), &options, &run->run));
    }
    return started(run, kept, status);
}

PyObject *describe_cache(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *engine;
    if (!PyArg_ParseTuple(args, "O!", engine_type, &engine))
        return NULL;
    isolet_cache_stats stats = ISOLET_CACHE_STATS_INIT;
    isolet_status status = isolet_cache_describe(engine_of(engine), &stats);
    typedef unsigned long long count;
    return status == ISOLET_OK
               ? Py_BuildValue("KKK", (count)stats.programs, (count)stats.bytes, (count)stats.compilations)
               : raise_status(status);
}

PyObject *cache_contains(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *engine, *key, *kept = NULL;
    isolet_bytes bytes;
    bool failed = !PyArg_ParseTuple(args, "O!O", engine_type, &engine, &key) ||
                  bytes_from(key, "the key", &kept, &bytes) < 0;
    PyObject *answer = failed ? NULL : PyBool_FromLong(isolet_cache_contains(engine_of(engine), bytes));
    Py_XDECREF(kept);
    return answer;
}
