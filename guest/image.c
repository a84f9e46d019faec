/* Readies the memory for its snapshot, so that a run writes as few of its pages as it can: each written page
 * has to be restored afterwards. It rehearses common work, makes every object immortal, and fills the holes
 * in the heap, so that a run's new objects lie together. */
#include "guest.h"

#include <pycore_dict.h>
#include <pycore_interp.h>
#include <pycore_obmalloc.h>
#include <pycore_pystate.h>

enum { SPARE_NAMES = 8192, LARGEST_HOLE = 1 << 22, SMALLEST_HOLE = 16, ROOM = 10 << 20, NEAR_ROOM = 1 << 20 };

static int rehearse(void)
{
    PyObject *requests = call_python("image", "prepare", "()");
    if (!requests)
        return -1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(requests); i++) {
        PyObject *request = PyList_GET_ITEM(requests, i);
        uint64_t reply = turn_execute(PyBytes_AS_STRING(request), (size_t)PyBytes_GET_SIZE(request));
        char *text = (char *)(uintptr_t)reply; // NOLINT(performance-no-int-to-ptr): the ABI packs it
        int status = discard(call_python("image", "check", "(y#)", text, (Py_ssize_t)(reply >> 32)));
        reply_free(text);
        if (status < 0)
            return -1;
    }
    Py_DECREF(requests);
    return discard(call_python("image", "finish", "()"));
}

/* Otherwise a run could find the table of interned names full, and pay to rebuild it. */
static int make_room_for_names(void)
{
    PyDictObject *names = (PyDictObject *)_PyInterpreterState_GET()->cached_objects.interned_strings;
    for (int i = 0; names->ma_keys->dk_usable < SPARE_NAMES; i++) {
        PyObject *name = PyUnicode_FromFormat("spare %d", i);
        if (!name)
            return -1;
        PyUnicode_InternInPlace(&name);
        Py_DECREF(name);
    }
    return 0;
}

static int visit_untracked(PyObject *object, void *ignored);

/* An immortal object's count is never written, so using it dirties no page. */
static void immortalize(PyObject *object)
{
    object->ob_refcnt = _Py_IMMORTAL_REFCNT;
    if (PyObject_IS_GC(object))
        Py_TYPE(object)->tp_traverse(object, visit_untracked, NULL);
    /* The collector passes over what cannot be part of a cycle. */
    if (PyDict_Check(object)) {
        PyObject *key;
        for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, NULL);)
            visit_untracked(key, NULL);
    } else if (PyCode_Check(object)) {
        PyCodeObject *code = (PyCodeObject *)object;
        PyObject *parts[] = {code->co_consts, code->co_names,    code->co_localsplusnames,
                             code->co_name,   code->co_qualname, code->co_filename};
        for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
            visit_untracked(parts[i], NULL);
    }
}

static int visit_untracked(PyObject *object, void *Py_UNUSED(ignored))
{
    if (!_Py_IsImmortal(object) && !PyObject_GC_IsTracked(object))
        immortalize(object);
    return 0;
}

static int immortalize_all(void)
{
    PyObject *gc = PyImport_ImportModule("gc");
    PyObject *objects = gc ? PyObject_CallMethod(gc, "get_objects", NULL) : NULL;
    if (!objects)
        return -1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(objects); i++)
        immortalize(PyList_GET_ITEM(objects, i));
    Py_DECREF(objects);
    /* A full collection also empties the free lists, whose objects lie all over the heap. */
    return discard(PyObject_CallMethod(gc, "freeze", NULL)) |
           discard(PyObject_CallMethod(gc, "collect", NULL));
}

/* Uses up the pools that have holes, and opens a new one for each size, which stays in use. */
static void fill_pools(void)
{
    poolp *in_use = _PyInterpreterState_GET()->obmalloc->pools.used;
    for (uint class = 0; class < NB_SMALL_SIZE_CLASSES; class++) {
        poolp ring = in_use[2 * class];
        while (ring != ring->nextpool && PyObject_Malloc(INDEX2SIZE(class)))
            ring = in_use[2 * class];
        (void)PyObject_Malloc(INDEX2SIZE(class));
    }
}

/* A run that grows the memory costs a new instance, so most runs should fit in what the image has. */
static void make_room(void)
{
    void *volatile block = malloc(ROOM);
    free(block);
}

/* Uses up the free blocks that lie below the heap's untouched end. */
static void fill_heap(void)
{
    void *volatile block = malloc(LARGEST_HOLE);
    uintptr_t end = (uintptr_t)block;
    free(block);
    for (size_t size = LARGEST_HOLE / 2; size >= SMALLEST_HOLE; size /= 2) {
        do
            block = malloc(size);
        while (block && (uintptr_t)block < end);
        free(block);
    }
}

/* A reset scans each page table that a run has touched. This block is held while the modules load and is then
 * freed, so that a short run allocates beside the interpreter's own data, under the same page table. */
static void *volatile near_block;

void image_begin(void)
{
    near_block = malloc(NEAR_ROOM);
}

/* Uses up the pools that are free, so that the next ones come from a new arena. */
static void fill_arenas(void)
{
    while (_PyInterpreterState_GET()->obmalloc->mgmt.usable_arenas &&
           PyObject_Malloc(SMALL_REQUEST_THRESHOLD))
        ;
}

int image_prepare(void)
{
    guest.package = PyImport_ImportModule("_isolet");
    if (!guest.package || discard(PyImport_ImportModule("_isolet.image")) < 0 || rehearse() < 0 ||
        summary_init() < 0 || make_room_for_names() < 0 || immortalize_all() < 0)
        return -1;
    guest.is_frozen = true;
    /* In this order: each step takes memory from where the one before has left it. */
    reserve_init();
    fill_arenas();
    fill_heap();
    free(near_block);
    fill_pools();
    make_room();
    return 0;
}
