/* The extension module isolet._native: a thin skin over isolet.h. isolet/_native.pyi describes what Python
 * sees. Functions return NULL or -1 with a Python exception set. */
#ifndef ISOLET_NATIVE_H
#define ISOLET_NATIVE_H

#include "codec.h"

#include <isolet.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* ---- gil.c ---- */

/* Seconds. */
double monotonic(void);

PyThreadState *gil_release(void);
void gil_take(PyThreadState *state);

/* Runs a statement while other threads may run Python. */
#define WITHOUT_GIL(statement)                                                                               \
    do {                                                                                                     \
        PyThreadState *thread_state = gil_release();                                                         \
        statement;                                                                                           \
        gil_take(thread_state);                                                                              \
    } while (0)

/* ---- collector.c ---- */

int collector_init(void);

/* Put these around the decoding of so many bytes, and pass the second what the first returned. Neither fails,
 * and the second keeps the current exception. */
bool collector_pause(size_t text_size);
void collector_resume(bool paused);

PyObject *resume_collector(PyObject *module, PyObject *none);

/* ---- stack.c ---- */

/* Bytes left on this thread's stack. Wherever a function takes `room`, that is this figure for the thread
 * that will use the values. */
size_t stack_room(void);

/* As codec_encode and codec_decode, but safe on a thread with a small stack. Use only these. A value too deep
 * for `room` is a ValueError; or, given `is_repr`, sets that and comes back as the start of its repr. */
int stack_encode(struct codec_text *text, PyObject *value, const char *root);
PyObject *stack_decode(isolet_bytes json, size_t room, bool *is_repr);

/* ---- module.c ---- */

extern PyTypeObject *engine_type, *tools_type, *session_type, *run_type;

/* Raises the exception for `status`, with isolet_last_error. */
PyObject *raise_status(isolet_status status);

/* Raises isolet.StateError. */
PyObject *raise_state(const char *message);

/* The last step of a tp_dealloc. */
void object_free(PyObject *self);

/* ---- arguments.c: what these lend lives as long as the list `kept`, which they make on first need ---- */

/* A str as UTF-8, or anything like bytes. Lends from `object` too. */
int bytes_from(PyObject *object, const char *what, PyObject **kept, isolet_bytes *out);

/* A {path: content} mapping, or None. */
int files_from(PyObject *mapping, PyObject **kept, const isolet_file **files, size_t *count);

/* A sequence of str, or None. */
int strings_from(PyObject *sequence, const char *what, PyObject **kept, const char *const **strings,
                 size_t *count);

/* What pack_limits returned, or None for the defaults. */
int limits_from(PyObject *packed, isolet_limits *limits);

PyObject *pack_limits(PyObject *module, PyObject *limits);

/* ---- engine.c ---- */

struct engine {
    PyObject base;
    isolet_engine *engine;
};

struct tools {
    PyObject base;
    isolet_tools *tools;
};

extern PyType_Spec engine_spec, tools_spec;

PyObject *new_engine(PyObject *module, PyObject *args);
PyObject *new_tools(PyObject *module, PyObject *declarations);

/* A Tools object, or None. */
int tools_from(PyObject *object, isolet_tools **tools);

/* ---- session.c ---- */

struct session {
    PyObject base;
    isolet_session *session;
    bool busy; /* a turn is open, or a thread is inside the library with it */
};

extern PyType_Spec session_spec;

PyObject *new_session(PyObject *module, PyObject *args);

/* Sets `busy`, unless it is set. */
int session_claim(struct session *session);

/* ---- run.c ---- */

struct run {
    PyObject base;
    isolet_run *run;         /* NULL once closed */
    struct session *session; /* whose turn this is, and which it has claimed; or NULL */
    size_t message_limit;
    size_t room; /* set by deliver_here; or 0, for whichever thread advances the run */
    PyObject *(*collect)(const isolet_run *run,
                         size_t room); /* makes what DONE carries; result_collect at first */
    PyObject *clock;                   /* or NULL */
    int64_t now;                       /* its latest reading */
    bool busy;                         /* a thread is inside a method */
    _Atomic bool nudged;
};

extern PyType_Spec run_spec;

/* A Run object, for the caller to set `run` in. */
struct run *run_new(const isolet_limits *limits);

int run_read_clock(struct run *self);

/* Needs no GIL. */
isolet_status run_next_event(struct run *self, double patience, isolet_event *event);

/* Run.advance, from the event `first` if that is not NULL. */
PyObject *run_go_on(struct run *self, PyObject *functions, double patience, const isolet_event *first);

/* ---- start.c ---- */

/* The arguments of start_run, in order. */
struct arguments {
    PyObject *owner, *resuming, *source, *tools, *limits, *flags, *inputs, *files, *argv, *seed, *clock;
};

PyObject *start_run(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* With `first`, it goes on to that event without taking the GIL back. */
struct run *run_open(const struct arguments *given, double patience, isolet_event *first);

/* ---- plain.c ---- */

PyObject *identify_tools(PyObject *module, PyObject *tools);
PyObject *run_plainly(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* ---- programs.c ---- */

PyObject *start_wasm(PyObject *module, PyObject *args);
PyObject *start_isolated(PyObject *module, PyObject *args);
PyObject *describe_cache(PyObject *module, PyObject *args);
PyObject *cache_contains(PyObject *module, PyObject *args);

/* ---- result.c ---- */

/* The tuple that isolet.Result wraps. */
PyObject *result_collect(const isolet_run *run, size_t room);

/* stack_decode, with the collector paused. */
PyObject *value_object(isolet_bytes json, size_t room, bool *is_repr);

PyObject *unpack_calls(PyObject *module, PyObject *packed);

/* A call's (args, kwargs). */
int call_arguments(const isolet_call *call, size_t room, PyObject **args, PyObject **kwargs);

/* Text from the guest, with U+FFFD for what is not UTF-8. */
PyObject *text_object(isolet_bytes text);

/* Clears the current exception and returns it. */
PyObject *take_exception(void);

/* Takes `buffer`. */
PyObject *buffer_object(isolet_buffer *buffer);

#endif
