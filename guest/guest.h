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
    enum {
        RETURNS_VALUE,
        RETURNS_TEXT,
        RETURNS_BRIEF,
        RETURNS_NOTHING,
        RETURNS_DISPLAY
    } returns; /* as in isolet.h */
    bool scout, frames;
    bool is_silenced; /* the value is to be text, and its expression is followed by a semicolon */
    bool is_frozen;   /* the image is made: the rehearsal is over */
    bool ending;      /* a final tool has answered, or the program has called `os._exit` */
    bool is_exiting;  /* it is the latter */
    bool has_input;   /* the turn has a standard input */
    bool has_network; /* the turn may make HTTP requests */
    bool is_old;      /* the first release ran this turn first */
    bool is_wide;     /* the program sees a 64-bit `sys.maxsize` */
    bool needs_close; /* `_isolet.turn.close` has work to do */
    char reply[SMALL_REPLY];
} guest;

/* core.c: the module `_isolet_core`, and the way from C into the package. */
PyObject *core_create(void);
/* Calls `_isolet.MODULE.FUNCTION`. `format` is as for Py_BuildValue, and builds a tuple. */
PyObject *call_python(const char *module, const char *function, const char *format, ...);
/* Turns a call's result into 0 or -1. */
int discard(PyObject *result);

/* turn.c */
struct turn_request {
    const char *inputs, *source; /* the second is followed by a NUL */
    size_t inputs_size, source_size;
    bool is_file;
    PyObject *stop; /* where a replay is to fail as it did before, or NULL */
};
int turn_init(void);
/* Gives the program its inputs, tools and name. */
int request_apply(const char *bytes, size_t size, struct turn_request *request);
/* Takes a request without its inputs, and does all that needs neither them nor a seed. */
void turn_prepare(char *bytes, size_t size);
/* Runs a request, or the prepared one with these inputs, and returns the packed reply. */
uint64_t turn_execute(const char *bytes, size_t size);

/* tools.c */
extern PyTypeObject tool_type;
extern PyMethodDef tool_functions[];
/* With `keeps_variables`, one that has taken a tool's name keeps it. */
int tools_declare(yyjson_val *declarations, bool keeps_variables);
/* The tool that makes an HTTP request, which no turn declares. */
PyObject *tool_for_requests(void);
PyObject *json_string(yyjson_val *string);
/* Whether the code is not a library's. */
int is_program(PyCodeObject *code);
PyObject *ending_begin(void);
/* After a sleep. If a replay has cut the turn short there, the program ends at its next step. */
void ending_begin_if_cut(void);
/* Call it once a final tool has ended the turn. */
void ending_clear(void);

/* reply.c: these return the packed reply, which is 0 from reply_value if an exception is set. */
uint64_t reply_value(PyObject *value);
uint64_t reply_error(PyObject *error);
void reply_free(void *reply);
/* The value's repr, cut short if it is long. It reads little more of a container than it shows. */
PyObject *bounded_repr(PyObject *value);
/* Sets memory aside for reporting a MemoryError. */
void reserve_init(void);

/* summary.c */
/* Notes the globals that the image has. */
int summary_init(void);
void summary_give(void);

/* platform.c */
int platform_init(void);
void platform_begin_turn(void);

/* builtins.c */
int builtins_init(void);
/* `time.strftime` as libc has it: in English, and without GNU's directives. */
PyObject *plain_strftime(PyObject *module, PyObject *args);

/* exiting.c */
/* Raises the exception that unwinds the program. */
PyObject *exiting_begin(int status);
/* Call it once that is done. Returns the SystemExit that stands for the status. */
PyObject *exiting_finish(void);

/* descriptors.c */
/* Takes a descriptor, and perhaps the number that its copy is to have. */
PyObject *descriptor_duplicate(PyObject *module, PyObject *args);
PyObject *descriptor_pipe(PyObject *module, PyObject *ignored);
bool descriptor_is_pipe(int number);

/* scrypt.c */
PyObject *scrypt_mix(PyObject *module, PyObject *args);

/* zones.c */
/* Reads the zone that TZ names, if TZ has changed. */
int zone_follow_setting(void);

/* locales.c */
PyObject *locale_set_separators(PyObject *module, PyObject *args);
/* Whether LC_TIME is other than C. */
bool locale_names_dates(void);

/* maxsize.c */
int maxsize_choose(bool is_wide);

/* database.c */
int database_init(void);

/* image.c */
/* Before Python starts, and after. */
void image_begin(void);
int image_prepare(void);

#endif
