/* Keeps values from overflowing a thread with a small stack. The codec recurses, and may import modules, so
 * on such a thread it runs on a stack of our own. Python recurses too, to print, compare or merely free a
 * value. So a guest's value that is too deep for the thread that will use it is never built. */
#include "native.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    PLENTY = 768 << 10, /* for the deepest value that the codec takes */
    OWN_STACK = 8 << 20,
    GUARD = 64 << 10,
    RESERVE = 16 << 10, /* what Python needs apart from a value's levels */
    LEAST = 8 << 10,    /* for the levels that any thread is given */
    SHOWN_LEVELS = 16,
    SHOWN_CHARACTERS = 10000,
};

/* Bytes left on this stack. One that is not the thread's own, such as ours, is taken to have plenty. */
size_t stack_room(void)
{
    static _Thread_local struct {
        bool is_known;
        void *low;
        size_t size;
    } stack;
    pthread_attr_t attributes;
    if (!stack.is_known && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &stack.low, &stack.size);
        pthread_attr_destroy(&attributes);
    }
    stack.is_known = true;
    size_t room = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack.low;
    return room < stack.size ? room : PLENTY;
}

/* ---- Values that are too deep ---- */

/* `cost` is the most stack that one level took to print, compare, pickle, free, encode or decode, in builds
 * of Python 3.11 and 3.13, and about a sixth more. The other columns are for the start of a repr. */
static const struct kind {
    const char *tag;
    size_t cost;
    const char *opening, *after_first;
} kinds[] = {
    {NULL, 320, "[", ", "},
    {NULL, 384, "{", ": "},
    {NULL, 0, "", ": "},
    {"$py:dict", 384, "{", ", "},
    {"$py:tuple", 448, "(", ", "},
    {"$py:set", 480, "{", ", "},
    {"$py:frozenset", 480, "frozenset({", ", "},
};
enum { LIST, OBJECT, PAIR, DICT };

/* What a JSON container is in Python. Moves `*json` past a tag, to the array of its items. */
static const struct kind *kind_of(yyjson_val **json, const struct kind *outer)
{
    if (yyjson_is_arr(*json))
        return &kinds[outer == &kinds[DICT] ? PAIR : LIST];
    for (size_t i = DICT; i < COUNT(kinds) && yyjson_obj_size(*json) == 1; i++) {
        yyjson_val *items = yyjson_obj_get(*json, kinds[i].tag);
        if (yyjson_is_arr(items)) {
            *json = items;
            return &kinds[i];
        }
    }
    return &kinds[OBJECT];
}

/* An object's items are its names and its values, in turn. */
static size_t item_count(yyjson_val *container)
{
    return yyjson_arr_size(container) + 2 * yyjson_obj_size(container);
}

static bool fits(yyjson_val *json, const struct kind *outer, size_t budget)
{
    if (!yyjson_is_ctn(json))
        return true;
    const struct kind *kind = kind_of(&json, outer);
    if (budget < kind->cost)
        return false;
    yyjson_val *item = unsafe_yyjson_get_first(json);
    for (size_t left = item_count(json); left; left--, item = unsafe_yyjson_get_next(item))
        if (!fits(item, kind, budget - kind->cost))
            return false;
    return true;
}

/* Takes `text`. An item with no repr, such as a huge integer, shows as "...". */
static PyObject *add_item(PyObject *text, yyjson_val *json, bool is_pair, const char *after)
{
    PyObject *item = codec_decode_value(json, false);
    bool has_two = is_pair && item && yyjson_arr_size(json) == 2;
    PyObject *longer = NULL;
    if (has_two)
        longer =
            PyUnicode_FromFormat("%U%R: %R%s", text, PyList_GetItem(item, 0), PyList_GetItem(item, 1), after);
    else if (item)
        longer = PyUnicode_FromFormat("%U%R%s", text, item, after);
    if (!longer && PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear();
        longer = PyUnicode_FromFormat("%U...%s", text, after);
    }
    Py_XDECREF(item);
    Py_DECREF(text);
    return longer;
}

/* The start of a deep value's repr. At each level it shows the shallow items, and enters the first other. */
static PyObject *start_of_repr(yyjson_val *json)
{
    PyObject *text = PyUnicode_FromString("");
    const struct kind *kind = NULL;
    for (size_t level = 0; text && json && level < SHOWN_LEVELS; level++) {
        kind = kind_of(&json, kind);
        PyUnicode_AppendAndDel(&text, PyUnicode_FromString(kind->opening));
        size_t count = item_count(json);
        yyjson_val *item = unsafe_yyjson_get_first(json);
        json = NULL;
        for (size_t i = 0; text && !json && i < count && PyUnicode_GetLength(text) < SHOWN_CHARACTERS; i++) {
            if (fits(item, kind, LEAST))
                text = add_item(text, item, kind == &kinds[DICT], i % 2 ? ", " : kind->after_first);
            else
                json = item;
            item = unsafe_yyjson_get_next(item);
        }
    }
    PyObject *cut = text ? PyUnicode_Substring(text, 0, SHOWN_CHARACTERS - 3) : NULL;
    Py_XDECREF(text);
    PyUnicode_AppendAndDel(&cut, PyUnicode_FromString("..."));
    return cut;
}

static PyObject *decode_within(isolet_bytes json, struct receiver receiver, bool *is_repr)
{
    size_t room = receiver.room;
    if (room >= PLENTY)
        return codec_decode(json.data, json.size, receiver.frames);
    yyjson_read_err error;
    yyjson_doc *doc = yyjson_read_opts((char *)json.data, json.size, CODEC_READ_FLAGS, NULL, &error);
    if (!doc)
        return error.code == YYJSON_READ_ERROR_MEMORY_ALLOCATION
                   ? PyErr_NoMemory()
                   : codec_decode(json.data, json.size, receiver.frames);
    yyjson_val *root = yyjson_doc_get_root(doc);
    PyObject *value = NULL;
    if (fits(root, NULL, room > RESERVE + LEAST ? room - RESERVE : LEAST)) {
        value = codec_decode_value(root, receiver.frames);
    } else if (is_repr) {
        *is_repr = true;
        value = start_of_repr(root);
    } else {
        PyErr_Format(
            PyExc_ValueError,
            "a value is nested too deep for a host thread with %zu KiB of stack; flatten it, or give "
            "the host's threads 1 MiB",
            room >> 10);
    }
    yyjson_doc_free(doc);
    return value;
}

/* ---- A stack of our own ---- */

/* The codec may run any Python code. If that switched greenlets, greenlet would take our stack for a part of
 * the thread's, and crash as it copied it. */
static bool may_leave_stack(void)
{
    return !PyDict_GetItemString(PyImport_GetModuleDict(), "greenlet");
}

/* Encodes `value` if there is a `text`, and otherwise decodes `json` into it. */
struct codec_task {
    struct codec_text *text;
    const char *root;
    isolet_bytes json;
    struct receiver receiver;
    bool *is_repr;
    PyObject *value;
    int status;
};

/* The GIL guards these. A stack is kept, since mapping one takes longer than a tool call. */
static struct codec_task *starting;
static char *spare_stack;

static void do_work(void)
{
    struct codec_task *work = starting;
    if (work->text)
        work->status = codec_encode(work->text, work->value, work->root);
    else
        work->value = decode_within(work->json, work->receiver, work->is_repr);
}

static char *new_stack(void)
{
    char *stack = mmap(NULL, OWN_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return NULL;
    if (mprotect(stack + GUARD, OWN_STACK - GUARD, PROT_READ | PROT_WRITE) == 0)
        return stack;
    munmap(stack, OWN_STACK);
    return NULL;
}

/* Not inlined, so that only threads that come here pay for the two large contexts. */
__attribute__((noinline)) static int work_on_own_stack(struct codec_task *work)
{
    ucontext_t here, there;
    getcontext(&there);
    char *stack = spare_stack ?: new_stack();
    spare_stack = NULL;
    if (!stack) {
        PyErr_NoMemory();
        return -1;
    }
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = OWN_STACK};
    there.uc_link = &here;
    makecontext(&there, do_work, 0);
    starting = work;
    swapcontext(&here, &there);
    starting = NULL;
    if (spare_stack)
        munmap(spare_stack, OWN_STACK);
    spare_stack = stack;
    return work->status;
}

int stack_encode(struct codec_text *text, PyObject *value, const char *root)
{
    if (stack_room() >= PLENTY || !may_leave_stack())
        return codec_encode(text, value, root);
    return work_on_own_stack(&(struct codec_task){.text = text, .root = root, .value = value});
}

PyObject *stack_decode(isolet_bytes json, struct receiver receiver, bool *is_repr)
{
    size_t here = stack_room();
    if (here >= PLENTY || !may_leave_stack())
        return decode_within(json, (struct receiver){Py_MIN(receiver.room, here), receiver.frames, NULL},
                             is_repr);
    struct codec_task work = {.json = json, .receiver = receiver, .is_repr = is_repr};
    return work_on_own_stack(&work) < 0 ? NULL : work.value;
}
