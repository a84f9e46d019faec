/* What the guest's C files share. docs/guest-abi.md is its contract with the host.
 * Functions follow CPython's convention: NULL or -1 means that an exception is set. */
#ifndef ISOLET_GUEST_H
#define ISOLET_GUEST_H

#define Py_BUILD_CORE 1 // NOLINT(readability-identifier-naming): CPython's name
#include "codec.h"

#define EXPORT(name) __attribute__((export_name(#name)))
#define SPINE(name) __attribute__((import_module("spine"), import_name(#name)))

enum { SEED_SIZE = 32, SMALL_REPLY = 512 };

/* Nearly all that a turn writes outside the heap, kept on one page. */
extern struct guest {
    PyObject *package;   /* `_isolet` */
    PyObject *namespace; /* the globals of `__main__` */
    PyObject *tools;     /* by name */
    PyObject *reserved;  /* identifiers that cannot be a tool's global */
    PyObject *sources;   /* of earlier turns, by name, while their code may still run */
    PyObject *threads;   /* started and not yet run */
    PyObject *files;     /* weak references to what was opened for writing */
    PyObject *tool_error, *finished;

    PyObject *name; /* of this turn's source */
    const char *source;
    size_t source_size;
    size_t message_limit;
    uint64_t turn;
    uint32_t seeds_drawn;
    bool scout;
    bool ending;      /* a final tool has answered */
    bool needs_close; /* `_isolet.turn.close` has work to do */
    char reply[SMALL_REPLY];
} guest;

/* core.c: the module `_isolet_core`, and the way from C into the package. */
PyObject *core_create(void);
/* Calls `_isolet.MODULE.FUNCTION`. `format` is as for Py_BuildValue, and builds a tuple. */
PyObject *call_python(const char *module, const char *function, const char *format, ...);
/* Turns a call's result into 0 or -1. */
int discard(PyObject *result);

/* request.c */
struct request {
    const char *source; /* followed by a NUL */
    size_t source_size;
    bool is_file;
};
/* Gives the program its inputs, tools and name. */
int request_apply(const char *bytes, size_t size, struct request *request);

/* program.c */
int program_init(void);
/* Returns the program's value. Sets `*code` to a new reference as soon as there is one. */
PyObject *program_run(PyObject **code);
/* The program's value when it did not reach its last expression. */
PyObject *program_result(void);

/* tools.c */
extern PyTypeObject tool_type;
extern PyMethodDef tool_functions[];
int tools_declare(yyjson_val *declarations);
PyObject *json_string(yyjson_val *string);

/* ending.c */
/* Raises the exception that leaves the program without running its handlers. */
PyObject *ending_begin(void);
void ending_clear(void);

/* reply.c: these return the packed reply, which is 0 from reply_value if an exception is set. */
uint64_t reply_value(PyObject *value);
uint64_t reply_error(PyObject *error);
void reply_free(void *reply);

/* repr.c */
enum { REPR_SHORTEST = 4, REPR_LONGEST = 10000 }; /* characters */
/* The value's repr, or a start of it that is longer than REPR_LONGEST. */
PyObject *repr_start(PyObject *value);
/* `text`, or as much of it as leaves room for "..." after it. */
PyObject *repr_cut(PyObject *text, Py_ssize_t longest);
/* Whether the exception that is set comes of a value's size, depth or cycles. */
bool repr_is_too_much(void);

/* reserve.c */
void reserve_init(void);
/* Sets aside again whatever has been spent, if there is room. */
void reserve_fill(void);
/* Whether even a small allocation has failed since then. */
bool reserve_was_needed(void);
/* Makes room for reporting a MemoryError. */
void reserve_spend(void);

/* turn.c */
int turn_init(void);
uint64_t turn_execute(const char *bytes, size_t size);

/* platform.c */
int platform_init(void);
void platform_begin_turn(void);

/* builtins.c */
int builtins_init(void);

/* database.c */
int database_init(void);

/* image.c */
/* Before Python starts, and after. */
void image_begin(void);
int image_prepare(void);

#endif
