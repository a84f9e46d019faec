/* The extension module isolet._native: a thin skin over isolet.h. isolet/_native.pyi describes what Python
 * sees. Functions return NULL or -1 with a Python exception set. */
#pragma once

#include "codec.h"

#include <isolet.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* ---- collector.c ---- */

int collector_init(void);

/* Put these around the decoding of so many bytes, and pass the second what the first returned. Neither fails,
 * and the second keeps the current exception. */
bool collector_pause(size_t text_size);
void collector_resume(bool paused);

PyObject *resume_collector(PyObject *module, PyObject *none);

/* ---- stack.c ---- */

/* Bytes left on this thread's stack. */
size_t stack_room(void);

/* What the receiver of some values can take. */
struct receiver {
    size_t room; /* stack_room, of the thread that will use them */
    bool frames;
    PyObject *mounts; /* of the run, or NULL */
};

/* As codec_encode and codec_decode, but safe on a thread with a small stack. Use only these. A value too deep
 * for the receiver is a ValueError; or, given `is_repr`, sets that and comes back as the start of its repr.
 */
int stack_encode(struct codec_text *text, PyObject *value, const char *root);
PyObject *stack_decode(isolet_bytes json, struct receiver receiver, bool *is_repr);

/* ---- module.c ---- */

extern PyTypeObject *engine_type, *tools_type, *session_type, *run_type;

/* The attributes that every run may read. Making the str each time would take longer than the reading. */
extern struct attribute_names {
    PyObject *packed;                            /* of Limits */
    PyObject *declaration, *is_async, *function; /* of Tool */
    PyObject *method_function;
} names;

/* Raises the exception for `status`, with isolet_last_error. */
PyObject *raise_status(isolet_status status);

/* 0 for ISOLET_OK; otherwise it raises. */
int check_status(isolet_status status);

/* Raises isolet.StateError. */
PyObject *raise_state(const char *message);
/* Does nothing if `warning` is empty. */
int warn_of_divergence(isolet_bytes warning);

/* The last step of a tp_dealloc. */
void object_free(PyObject *self);

/* ---- engine.c ---- */

struct session_object {
    PyObject base;
    isolet_session *session;
    bool busy; /* a turn is open, or a thread is inside the library with it */
};

extern PyType_Spec engine_spec, session_spec, tools_spec;

PyObject *new_engine(PyObject *module, PyObject *args);
PyObject *new_session(PyObject *module, PyObject *args);
PyObject *new_tools(PyObject *module, PyObject *declarations);
PyObject *identify_tools(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* `object` must be an Engine. */
isolet_engine *engine_of(PyObject *object);

/* Sets `busy`, or raises if it is set. */
int session_claim(struct session_object *session);

/* A Tools object, or None. */
int tools_from(PyObject *object, isolet_tools **tools);

/* ---- grants.c ---- */

PyObject *new_network(PyObject *module, PyObject *args);
PyObject *apply_changes(PyObject *module, PyObject *args);

/* The option `mounts`, or None. The caller frees `*mounts`, and keeps `*rows` for apply_changes. */
int mounts_from(PyObject *mapping, PyObject **kept, PyObject **rows, isolet_mounts **mounts);

/* An isolet.Network, or None. */
int network_from(PyObject *object, PyObject **kept, isolet_network **network);

/* ---- run.c ---- */

PyThreadState *gil_release(void);
void gil_take(PyThreadState *state);

/* Runs a statement while other threads may run Python. */
#define WITHOUT_GIL(statement)                                                                               \
    do {                                                                                                     \
        PyThreadState *thread_state = gil_release();                                                         \
        statement;                                                                                           \
        gil_take(thread_state);                                                                              \
    } while (0)

struct run_object {
    PyObject base;
    isolet_run *run;                /* NULL once closed */
    struct session_object *session; /* whose turn this is, and which it has claimed; or NULL */
    size_t message_limit;
    size_t room; /* set by deliver_here; or 0, for whichever thread advances the run */
    PyObject *(*collect)(const isolet_run *run,
                         struct receiver receiver); /* makes what DONE carries; result_collect at first */
    PyObject *clock;                                /* or NULL */
    PyObject *mounts;                               /* their rows, or NULL */
    int64_t now;                                    /* its latest reading */
    bool busy;                                      /* a thread is inside a method */
    bool frames;
    _Atomic bool nudged;
};

extern PyType_Spec run_spec;

/* A Run object, for the caller to set `run` in. */
struct run_object *run_new(const isolet_limits *limits);

int run_read_clock(struct run_object *self);

/* ---- start.c ---- */

PyObject *start_run(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *start_wasm(PyObject *module, PyObject *args);
PyObject *start_isolated(PyObject *module, PyObject *args);
PyObject *pack_limits(PyObject *module, PyObject *limits);

/* An isolet.Limits, or None for the defaults. */
int limits_from(PyObject *object, isolet_limits *limits);

/* A str as UTF-8, or anything like bytes. `out` is valid while `object` lives, and the list `kept`, which
 * this makes if it needs one. */
int bytes_from(PyObject *object, const char *what, PyObject **kept, isolet_bytes *out);

/* Takes `object` into that list, and lends it back. */
PyObject *keep(PyObject **kept, PyObject *object);
void *keep_array(PyObject **kept, Py_ssize_t count, size_t size);

/* A str, bytes or a path. */
const char *string_from(PyObject *object, PyObject **kept);

/* A sequence of those, or None. */
int strings_from(PyObject *sequence, const char *what, PyObject **kept, const char *const **strings,
                 size_t *count);

/* A {name: value} mapping, or None. */
int env_from(PyObject *mapping, PyObject **kept, const char *const **env, size_t *count);

int wrong_type(const char *what, const char *wanted, PyObject *object);

/* ---- result.c ---- */

/* The tuple that isolet.Result wraps. */
PyObject *result_collect(const isolet_run *run, struct receiver receiver);

/* stack_decode, with the collector paused. */
PyObject *value_object(isolet_bytes json, struct receiver receiver, bool *is_repr);

PyObject *unpack_calls(PyObject *module, PyObject *packed);

/* A call's (args, kwargs). */
int call_arguments(const isolet_call *call, struct receiver receiver, PyObject **args, PyObject **kwargs);

/* Text from the guest, with U+FFFD for what is not UTF-8. */
PyObject *text_object(isolet_bytes text);

/* A tuple that takes these new references, or NULL if one is NULL. Py_BuildValue would cost 1% of a run. */
#define TUPLE_OF(...) tuple_object((PyObject *[]){__VA_ARGS__}, COUNT(((PyObject *[]){__VA_ARGS__})))
PyObject *tuple_object(PyObject *const *items, size_t count);

/* Clears the current exception and returns it. */
PyObject *take_exception(void);

/* Takes `buffer`. */
PyObject *buffer_object(isolet_buffer *buffer);
