/* Starts Python, and gives the host the functions that docs/guest-abi.md lists. */
#include "guest.h"

_Alignas(1024) struct guest guest;

static PyStatus start_python(void)
{
    PyPreConfig early;
    PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    PyStatus status = Py_PreInitialize(&early);
    if (PyStatus_Exception(status))
        return status;
    if (PyImport_AppendInittab("_isolet_core", core_create) < 0)
        return PyStatus_NoMemory();

    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.write_bytecode = 0;
    config.buffered_stdio = 0;
    config.use_hash_seed = 1;
    config.hash_seed = 0;
    status = PyConfig_SetString(&config, &config.home, L"/usr/local");
    if (!PyStatus_Exception(status))
        status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    return status;
}

EXPORT(init) int guest_init(void)
{
    image_begin();
    PyStatus status = start_python();
    if (PyStatus_Exception(status)) {
        (void)fprintf(stderr, "Python did not start: %s\n", status.err_msg);
        return 1;
    }
    if (discard(PyImport_ImportModule("_isolet_core")) < 0 || platform_init() < 0 || turn_init() < 0 ||
        image_prepare() < 0) {
        PyErr_DisplayException(PyErr_GetRaisedException());
        return 1;
    }
    return 0;
}

EXPORT(alloc) void *guest_alloc(size_t size)
{
    return malloc(size);
}

EXPORT(release) void guest_release(void *bytes)
{
    reply_free(bytes);
}

EXPORT(prepare) void guest_prepare(char *bytes, size_t size)
{
    turn_prepare(bytes, size);
}

EXPORT(execute) uint64_t guest_execute(const char *bytes, size_t size)
{
    return turn_execute(bytes, size);
}

EXPORT(summarize) int guest_summarize(void)
{
    summary_give();
    return 0;
}

/* A scout that fails has only stopped early, so its exception is of no interest. */
static int scout_stopped(PyObject *result)
{
    int stopped = !result || PyObject_IsTrue(result) != 0;
    Py_XDECREF(result);
    PyErr_Clear();
    return stopped;
}

EXPORT(prefix_begin) int guest_prefix_begin(const char *bytes, size_t size)
{
    struct turn_request request;
    if (request_apply(bytes, size, &request) < 0)
        return scout_stopped(NULL);
    guest.scout = true;
    return scout_stopped(call_python("scout", "begin", "(OO)", guest.name, guest.namespace));
}

EXPORT(prefix_feed) int guest_prefix_feed(const char *chunk, size_t size)
{
    return scout_stopped(call_python("scout", "feed", "(y#)", chunk, (Py_ssize_t)size));
}
