/* What code built with -fprofile-instrument=llvm needs at run time, and the module `_counters`, which reads
 * it. Only the guest that `make profile` trains has this. */
#include <Python.h>

enum { TARGETS_PER_SITE = 16, SITES_MAX = 1 << 14 };

struct target {
    uint64_t function, count;
};

/* An indirect call, and its commonest targets in order. */
struct site {
    const struct record *record;
    uint32_t number;
    struct target targets[TARGETS_PER_SITE];
};

/* LLVM 20's record for a function. */
struct record {
    uint64_t name_hash, shape_hash;
    int32_t counters, bitmap;
    void *function;
    uint64_t *sites; /* zeros, for our own use */
    uint32_t counter_count;
    uint16_t site_counts[3];
    uint32_t bitmap_size;
};

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): LLVM and the linker choose the names
extern char __start___llvm_prf_data[], __stop___llvm_prf_data[];
extern char __start___llvm_prf_cnts[], __stop___llvm_prf_cnts[];
extern char __start___llvm_prf_names[], __stop___llvm_prf_names[];
int __llvm_profile_runtime;

static struct site sites[SITES_MAX];
static size_t site_count;

/* Once a site's row is full, its last entry goes to whichever target comes next. */
void __llvm_profile_instrument_target(uint64_t function, struct record *record, uint32_t site)
{
    if (!record->sites[site]) {
        if (site_count == SITES_MAX)
            abort();
        sites[site_count] = (struct site){.record = record, .number = site};
        record->sites[site] = ++site_count;
    }
    struct target *row = sites[record->sites[site] - 1].targets;
    size_t at = 0;
    while (at < TARGETS_PER_SITE - 1 && row[at].count && row[at].function != function)
        at++;
    struct target seen = {function, row[at].function == function ? row[at].count + 1 : 1};
    for (; at && row[at - 1].count < seen.count; at--)
        row[at] = row[at - 1];
    row[at] = seen;
}

#define SECTION(name) __start___llvm_prf_##name, __stop___llvm_prf_##name
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static PyObject *part(const void *start, const void *end)
{
    return Py_BuildValue("ky#", (unsigned long)start, start, (Py_ssize_t)((uintptr_t)end - (uintptr_t)start));
}

/* The address and the bytes of the records, the counters, the names and the sites. */
static PyObject *read_all(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return Py_BuildValue("NNNN", part(SECTION(data)), part(SECTION(cnts)), part(SECTION(names)),
                         part(sites, sites + site_count));
}

static PyObject *create(void)
{
    static PyMethodDef functions[] = {{"read", read_all, METH_NOARGS, NULL}, {0}};
    static PyModuleDef definition = {
        .m_base = PyModuleDef_HEAD_INIT, .m_name = "_counters", .m_methods = functions};
    return PyModule_Create(&definition);
}

__attribute__((constructor)) static void offer(void)
{
    PyImport_AppendInittab("_counters", create);
}
