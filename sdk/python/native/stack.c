/* Keeps values from overflowing a thread with a small stack. The codec recurses, and may import modules, so
 * on such a thread it runs on a stack of our own. Python recurses too, to print, compare or merely free a
 * value. So a guest's value that is too deep for the thread is refused, although it could be decoded. */
#include "native.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    PLENTY = 768 << 10, /* for the deepest value that the codec takes */
    OWN_STACK = 8 << 20,
    GUARD = 64 << 10,
    /* What Python needs for each level of JSON, and apart from those. */
    LEVEL = 512,
    RESERVE = 16 << 10,
    SHALLOW = 16, /* levels that any thread is given */
};

/* Bytes left on this stack. One that is not the thread's own, such as ours, is taken to have plenty. */
static size_t room_here(void)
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

static int check_depth(const char *json, size_t size, size_t room)
{
    size_t most = room > RESERVE + SHALLOW * LEVEL ? (room - RESERVE) / LEVEL : SHALLOW;
    size_t depth = 0;
    bool is_quoted = false;
    for (size_t i = 0; i < size && depth <= most; i++) {
        if (json[i] == '"')
            is_quoted = !is_quoted;
        else if (is_quoted)
            i += json[i] == '\\';
        else if (json[i] == '[' || json[i] == '{')
            depth++;
        else if (depth && (json[i] == ']' || json[i] == '}'))
            depth--;
    }
    if (depth <= most)
        return 0;
    PyErr_Format(PyExc_ValueError,
                 "a value is nested more than %zu deep, which is too deep for a host thread with %zu KiB of "
                 "stack; flatten it, or give the host's threads 1 MiB",
                 most, room >> 10);
    return -1;
}

int stack_check_call(const isolet_call *call)
{
    size_t room = PyThread_get_stacksize();
    if (room == 0 || room >= PLENTY)
        return 0;
    return check_depth(call->args.data, call->args.size, room)
               ?: check_depth(call->kwargs.data, call->kwargs.size, room);
}

/* Encodes `value` if there is a `text`, and otherwise decodes `json` into it. */
struct work {
    struct codec_text *text;
    const char *root;
    isolet_bytes json;
    PyObject *value;
    int status;
};

/* The GIL guards these. A stack is kept, since mapping one takes longer than a tool call. */
static struct work *starting;
static char *spare_stack;

static void do_work(void)
{
    struct work *work = starting;
    if (work->text)
        work->status = codec_encode(work->text, work->value, work->root);
    else
        work->value = codec_decode(work->json.data, work->json.size);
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
__attribute__((noinline)) static int work_on_own_stack(struct work *work)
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
    if (room_here() >= PLENTY)
        return codec_encode(text, value, root);
    return work_on_own_stack(&(struct work){.text = text, .root = root, .value = value});
}

PyObject *stack_decode(const char *json, size_t size)
{
    size_t room = room_here();
    if (room >= PLENTY)
        return codec_decode(json, size);
    struct work work = {.json = {json, size}};
    return check_depth(json, size, room) < 0 || work_on_own_stack(&work) < 0 ? NULL : work.value;
}
