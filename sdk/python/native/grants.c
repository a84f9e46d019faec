/* Mounts and the network, from the objects of isolet/_grants.py. */
#include "native.h"

#define NETWORK_CAPSULE "isolet.network"

/* ---- Mounts ---- */

static int mounts_from_rows(PyObject *rows, PyObject **kept, isolet_mounts **mounts)
{
    Py_ssize_t count = PyTuple_Size(rows);
    isolet_mount *list = count < 0 ? NULL : keep_array(kept, count, sizeof *list);
    if (!list)
        return -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name, *path;
        int read_only;
        if (!PyArg_ParseTuple(PyTuple_GetItem(rows, i), "OOp", &name, &path, &read_only))
            return -1;
        list[i] = (isolet_mount){sizeof *list, string_from(name, kept), NULL, read_only};
        list[i].path = list[i].name ? string_from(path, kept) : NULL;
        if (!list[i].path)
            return -1;
    }
    isolet_status status;
    WITHOUT_GIL(status = isolet_mounts_new(list, (size_t)count, mounts));
    return check_status(status);
}

int mounts_from(PyObject *mapping, PyObject **kept, PyObject **rows, isolet_mounts **mounts)
{
    if (mapping == Py_None)
        return 0;
    PyObject *grants = PyImport_ImportModule("isolet._grants");
    *rows = grants ? PyObject_CallMethod(grants, "mount_rows", "(O)", mapping) : NULL;
    Py_XDECREF(grants);
    return *rows ? mounts_from_rows(*rows, kept, mounts) : -1;
}

PyObject *apply_changes(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *changes, *rows, *owner, *kept = NULL;
    int force;
    isolet_mounts *mounts = NULL;
    if (!PyArg_ParseTuple(args, "SOOp", &changes, &rows, &owner, &force))
        return NULL;
    struct session_object *session = Py_TYPE(owner) == session_type ? (struct session_object *)owner : NULL;
    isolet_bytes bytes = {PyBytes_AsString(changes), (size_t)PyBytes_Size(changes)};
    if (mounts_from_rows(rows, &kept, &mounts) == 0 && (!session || session_claim(session) == 0)) {
        isolet_status status;
        WITHOUT_GIL(status = isolet_mounts_apply(mounts, bytes, session ? session->session : NULL,
                                                 force ? ISOLET_APPLY_FORCE : 0));
        if (session)
            session->busy = false;
        check_status(status);
    }
    isolet_mounts_free(mounts);
    Py_XDECREF(kept);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* ---- The network ---- */

static void free_network(PyObject *capsule)
{
    isolet_network_free(PyCapsule_GetPointer(capsule, NETWORK_CAPSULE));
}

/* `headers` lists each one's prefix, name and value. */
static int headers_from(PyObject *headers, PyObject **kept, isolet_network_options *options)
{
    const char *const *parts = NULL;
    size_t count = 0;
    isolet_header *list = strings_from(headers, "headers", kept, &parts, &count) < 0
                              ? NULL
                              : keep_array(kept, (Py_ssize_t)count / 3, sizeof *list);
    for (size_t i = 0; list && i < count / 3; i++)
        list[i] = (isolet_header){parts[3 * i], parts[3 * i + 1], parts[3 * i + 2]};
    options->headers = list;
    options->header_count = count / 3;
    return list ? 0 : -1;
}

PyObject *new_network(PyObject *Py_UNUSED(module), PyObject *args)
{
    isolet_network_options options = ISOLET_NETWORK_OPTIONS_INIT;
    isolet_network *network = NULL;
    PyObject *allow, *methods, *headers, *ca_file, *kept = NULL;
    int early = false;
    bool is_ready = PyArg_ParseTuple(args, "OOOpdO:Network", &allow, &methods, &headers, &early,
                                     &options.timeout, &ca_file) &&
                    strings_from(allow, "allow", &kept, &options.allow, &options.allow_count) == 0 &&
                    strings_from(methods, "methods", &kept, &options.methods, &options.method_count) == 0 &&
                    headers_from(headers, &kept, &options) == 0;
    options.early = early;
    if (is_ready && ca_file != Py_None)
        options.ca_file = string_from(ca_file, &kept);
    is_ready = !PyErr_Occurred() && check_status(isolet_network_new(&options, &network)) == 0;
    Py_XDECREF(kept);
    PyObject *capsule = is_ready ? PyCapsule_New(network, NETWORK_CAPSULE, free_network) : NULL;
    if (!capsule)
        isolet_network_free(network);
    return capsule;
}

int network_from(PyObject *object, PyObject **kept, isolet_network **network)
{
    if (object == Py_None)
        return 0;
    PyObject *capsule = keep(kept, PyObject_GetAttrString(object, "_policy"));
    *network = capsule ? PyCapsule_GetPointer(capsule, NETWORK_CAPSULE) : NULL;
    return *network ? 0 : wrong_type("network", "an isolet.Network", object);
}
