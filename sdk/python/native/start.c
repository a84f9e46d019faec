/* Starting or resuming a run of Python, on an engine or in a session. */
#include "native.h"

enum { QUICK_COPY = 16 << 10 };

/* The options, and all that they point to. */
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
    if (!PyDict_Check(inputs) || !PyArg_ValidateKeywordArguments(inputs)) {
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

static int64_t latest_reading(void *context)
{
    return ((const struct run *)context)->now;
}

static int read_options(struct start *start, const struct arguments *given, struct run *run)
{
    isolet_run_options *options = &start->options;
    options->limits = given->limits == Py_None ? NULL : &start->limits;
    options->flags = (uint32_t)PyLong_AsUnsignedLongMask(given->flags);
    if (given->seed != Py_None) {
        options->flags |= ISOLET_RUN_SEEDED;
        options->seed = PyLong_AsUnsignedLongLongMask(given->seed);
    }
    if (given->clock != Py_None) {
        run->clock = Py_NewRef(given->clock);
        options->clock = latest_reading;
        options->clock_context = run;
    }
    bool failed = PyErr_Occurred() || run_read_clock(run) < 0 ||
                  tools_from(given->tools, &options->tools) < 0 ||
                  bytes_from(given->source, "the source", &start->kept, &options->source) < 0 ||
                  read_inputs(start, given->inputs) < 0 || read_argv(start, given->argv) < 0 ||
                  files_from(given->files, &start->kept, &options->files, &options->file_count) < 0;
    return failed ? -1 : 0;
}

/* When resuming on an engine, the "source" is the saved run. */
static isolet_status begin(const struct arguments *given, isolet_run_options *options, struct run *run)
{
    bool resuming = given->resuming == Py_True;
    if (run->session)
        return (resuming ? isolet_session_resume : isolet_session_start)(run->session->session, options,
                                                                         &run->run);
    isolet_engine *engine = ((struct engine *)given->owner)->engine;
    return resuming ? isolet_run_resume(engine, options->source, options, &run->run)
                    : isolet_run_start(engine, options, &run->run);
}

/* Starting only copies the options, and taking the GIL back from another thread costs more than a small copy.
 */
static bool is_quick(const isolet_run_options *options)
{
    return options->file_count == 0 && options->source.size + options->inputs.size < QUICK_COPY;
}

static int claim_owner(PyObject *owner, struct run *run)
{
    if (Py_TYPE(owner) == engine_type)
        return 0;
    if (Py_TYPE(owner) != session_type) {
        PyErr_BadArgument();
        return -1;
    }
    if (session_claim((struct session *)owner) < 0)
        return -1;
    run->session = (struct session *)Py_NewRef(owner);
    return 0;
}

struct run *run_open(const struct arguments *given, double patience, isolet_event *first)
{
    struct start start = {.options = ISOLET_RUN_OPTIONS_INIT};
    struct run *run = limits_from(given->limits, &start.limits) < 0 ? NULL : run_new(&start.limits);
    bool is_open = run && read_options(&start, given, run) == 0 && claim_owner(given->owner, run) == 0;
    if (is_open) {
        isolet_status status;
        if (first)
            WITHOUT_GIL(status = begin(given, &start.options, run) ?: run_next_event(run, patience, first));
        else if (given->resuming != Py_True && is_quick(&start.options))
            status = begin(given, &start.options, run);
        else
            WITHOUT_GIL(status = begin(given, &start.options, run));
        is_open = status == ISOLET_OK;
        if (!is_open)
            raise_status(status);
    }
    codec_text_clear(&start.inputs);
    Py_XDECREF(start.kept);
    if (!is_open)
        Py_CLEAR(run);
    return run;
}

PyObject *start_run(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    struct arguments given;
    if (count != sizeof given / sizeof(PyObject *))
        return PyErr_Format(PyExc_TypeError, "start_run got %zd arguments", count);
    memcpy(&given, (const void *)args, sizeof given);
    return (PyObject *)run_open(&given, 0, NULL);
}
