/* One turn, from the host's request to its reply. docs/guest-abi.md describes both messages. */
#include "guest.h"

#include <pycore_ast.h>
#include <pycore_compile.h>
#include <pycore_interp.h>
#include <pycore_parser.h>
#include <pycore_pyarena.h>
#include <pycore_pystate.h>

/* ---- The request ---- */

enum { HEADER_POOL = 2048 };

static int set_argv(yyjson_val *name, yyjson_val *args)
{
    PyObject *argv = args ? codec_decode_value(args, false) : PyList_New(0);
    PyObject *first = name ? json_string(name) : Py_NewRef(guest.name);
    int status = argv && first && PyList_Insert(argv, 0, first) == 0 ? PySys_SetObject("argv", argv) : -1;
    Py_XDECREF(first);
    Py_XDECREF(argv);
    return status;
}

/* Each turn's source has a name of its own, because tracebacks find lines by name. */
static PyObject *source_name(yyjson_val *name)
{
    if (!name)
        return guest.turn ? PyUnicode_FromFormat("<turn %llu>", guest.turn) : Py_NewRef(guest.name);
    if (guest.turn > 1)
        return PyUnicode_FromFormat("%s (turn %llu)", yyjson_get_str(name), guest.turn);
    return json_string(name);
}

static int set_names(yyjson_val *header)
{
    yyjson_val *name = yyjson_obj_get(header, "name");
    yyjson_val *args = yyjson_obj_get(header, "args");
    if (!name && !args && !guest.turn)
        return 0;
    PyObject *text = source_name(name);
    if (!text)
        return -1;
    Py_SETREF(guest.name, text);
    if (PyDict_SetItemString(guest.namespace, "__file__", text) < 0)
        return -1;
    return name || args ? set_argv(name, args) : 0;
}

/* A first turn finds `sys.stdin` unread. Later ones keep what the program made of it, until there is an
 * input. */
static int set_input(bool has_input)
{
    bool is_stale = guest.turn > 1 && (has_input || guest.has_input);
    guest.has_input = has_input;
    return is_stale ? discard(call_python("stdin", "renew", "()")) : 0;
}

static int set_age(bool is_old)
{
    bool has_changed = is_old != guest.is_old;
    guest.is_old = is_old;
    return has_changed ? discard(call_python("first_release", is_old ? "enter" : "leave", "()")) : 0;
}

static int set_surroundings(yyjson_val *header)
{
    yyjson_val *variables = yyjson_obj_get(header, "env");
    guest.has_network = yyjson_get_bool(yyjson_obj_get(header, "network"));
    if (set_age(yyjson_get_bool(yyjson_obj_get(header, "old"))) < 0 ||
        set_input(yyjson_get_bool(yyjson_obj_get(header, "input"))) < 0 ||
        maxsize_choose(yyjson_get_bool(yyjson_obj_get(header, "wide"))) < 0)
        return -1;
    return variables
               ? discard(call_python("environment", "apply", "(N)", codec_decode_value(variables, false)))
               : 0;
}

static int apply_header(const char *json, size_t size, struct turn_request *request)
{
    void *pool[HEADER_POOL / sizeof(void *)];
    yyjson_alc on_stack;
    bool fits = yyjson_read_max_memory_usage(size, 0) <= sizeof pool;
    yyjson_alc_pool_init(&on_stack, pool, sizeof pool);
    yyjson_doc *document = yyjson_read_opts((char *)json, size, 0, fits ? &on_stack : NULL, NULL);
    if (!document) {
        PyErr_NoMemory();
        return -1;
    }
    yyjson_val *header = yyjson_doc_get_root(document);
    yyjson_val *tools = yyjson_obj_get(header, "tools");
    uint64_t limit = yyjson_get_uint(yyjson_obj_get(header, "message"));
    guest.message_limit = (size_t)Py_MIN(limit, INT32_MAX);
    guest.turn = yyjson_get_uint(yyjson_obj_get(header, "turn"));
    guest.returns = yyjson_get_int(yyjson_obj_get(header, "returns"));
    guest.is_silenced = false;
    guest.frames = yyjson_get_bool(yyjson_obj_get(header, "frames"));
    guest.scout = yyjson_get_bool(yyjson_obj_get(header, "scout"));
    int is_file = yyjson_get_bool(yyjson_obj_get(header, "file"));
    bool keeps = tools && yyjson_get_bool(yyjson_obj_get(header, "keeps"));
    bool failed =
        set_names(header) < 0 || (tools && tools_declare(tools, keeps) < 0) || set_surroundings(header) < 0;
    yyjson_val *stop = yyjson_obj_get(header, "stop");
    if (stop && !failed) {
        request->stop = codec_decode_value(stop, false);
        failed = !request->stop;
    }
    yyjson_doc_free(document);
    return failed ? -1 : is_file;
}

/* A turn without inputs leaves `inputs` alone: an earlier turn may have used the name for its own ends. */
static int apply_inputs(const char *json, size_t size)
{
    if (size <= strlen("{}"))
        return 0;
    PyObject *inputs = codec_decode(json, size, guest.frames);
    if (!inputs)
        return -1;
    int status = PyDict_Update(guest.namespace, inputs);
    if (status == 0)
        status = PyDict_SetItemString(guest.namespace, "inputs", inputs);
    Py_DECREF(inputs);
    return status;
}

static int request_open(const char *bytes, size_t size, struct turn_request *request)
{
    size_t header_size = strlen(bytes);
    request->inputs = bytes + header_size + 1;
    request->inputs_size = strlen(request->inputs);
    request->source = request->inputs + request->inputs_size + 1;
    request->source_size = size - (size_t)(request->source - bytes) - 1;
    request->stop = NULL;
    int is_file = apply_header(bytes, header_size, request);
    request->is_file = is_file > 0;
    return is_file < 0 ? -1 : 0;
}

int request_apply(const char *bytes, size_t size, struct turn_request *request)
{
    int status = request_open(bytes, size, request);
    platform_begin_turn();
    return status < 0 ? -1 : apply_inputs(request->inputs, request->inputs_size);
}

/* ---- The program and its value ---- */

#define PLACE_OF(node) (node)->lineno, (node)->col_offset, (node)->end_lineno, (node)->end_col_offset

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern stmt_ty _PyCompile_ModuleReturn; /* from deps/patches/cpython/module-return.patch */

static struct {
    PyObject *result_name;
    int watcher;
    bool result_is_old; /* `result` is an input or an earlier turn's */
} program;

static int note_store(PyDict_WatchEvent event, PyObject *Py_UNUSED(dict), PyObject *key,
                      PyObject *Py_UNUSED(value))
{
    if ((event == PyDict_EVENT_ADDED || event == PyDict_EVENT_MODIFIED) && key == program.result_name)
        program.result_is_old = false;
    return 0;
}

static int program_init(void)
{
    program.result_name = PyUnicode_InternFromString("result");
    program.watcher = PyDict_AddWatcher(note_store);
    return PyErr_Occurred() ? -1 : 0;
}

/* Watching slows every store to a global, so it is on only while there is an old `result` to tell from a new.
 */
static int watch_result(void)
{
    int exists = PyDict_Contains(guest.namespace, program.result_name);
    if (exists < 0)
        return -1;
    program.result_is_old = exists;
    return (exists ? PyDict_Watch : PyDict_Unwatch)(program.watcher, guest.namespace);
}

/* The program's value when it did not reach its last expression. */
static PyObject *program_result(void)
{
    PyObject *result;
    if (program.result_is_old)
        Py_RETURN_NONE;
    return PyDict_GetItemRef(guest.namespace, program.result_name, &result) ? result : Py_None;
}

static bool has_semicolon_after(stmt_ty statement)
{
    const char *line = guest.source;
    for (int number = 1; line && number < statement->end_lineno; number++)
        line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL;
    if (!line || strlen(line) < (size_t)statement->end_col_offset)
        return false;
    line += statement->end_col_offset;
    return line[strspn(line, " \t")] == ';';
}

/* Makes a last statement that is an expression return its value. */
static int return_last_value(asdl_stmt_seq *body, PyArena *arena)
{
    Py_ssize_t count = asdl_seq_LEN(body);
    stmt_ty last = count ? asdl_seq_GET(body, count - 1) : NULL;
    if (!last || last->kind != Expr_kind)
        return 0;
    guest.is_silenced =
        (guest.returns == RETURNS_TEXT || guest.returns == RETURNS_DISPLAY) && has_semicolon_after(last);
    _PyCompile_ModuleReturn = _PyAST_Return(last->v.Expr.value, PLACE_OF(last), arena);
    asdl_seq_SET(body, count - 1, _PyCompile_ModuleReturn);
    return _PyCompile_ModuleReturn ? 0 : -1;
}

static PyObject *compile(void)
{
    PyCompilerFlags flags = _PyCompilerFlags_INIT;
    flags.cf_flags = PyCF_SOURCE_IS_UTF8 | PyCF_IGNORE_COOKIE | PyCF_ALLOW_TOP_LEVEL_AWAIT;
    PyArena *arena = _PyArena_New();
    if (!arena)
        return NULL;
    PyCodeObject *code = NULL;
    mod_ty tree = _PyParser_ASTFromString(guest.source, guest.name, Py_file_input, &flags, arena);
    if (tree && return_last_value(tree->v.Module.body, arena) == 0)
        code = _PyAST_Compile(tree, guest.name, &flags, 0, arena);
    _PyCompile_ModuleReturn = NULL;
    _PyArena_Free(arena);
    return (PyObject *)code;
}

static PyObject *evaluate(PyObject *code)
{
    if (((PyCodeObject *)code)->co_flags & CO_COROUTINE)
        return call_python("loop", "run_code", "(OO)", code, guest.namespace);
    return PyEval_EvalCode(code, guest.namespace, guest.namespace);
}

/* Returns the program's value. */
static PyObject *program_run(PyObject *code)
{
    if (!code || watch_result() < 0)
        return NULL;
    PyObject *value = evaluate(code);
    return Py_IsNone(value) ? program_result() : value;
}

/* ---- The turn ---- */

static PyObject *standard_output, *standard_error;

int turn_init(void)
{
    if (program_init() < 0)
        return -1;
    standard_output = Py_NewRef(PySys_GetObject("stdout"));
    standard_error = Py_NewRef(PySys_GetObject("stderr"));
    guest.name = PyUnicode_FromString("<program>");
    return guest.name ? PyDict_SetItemString(guest.namespace, "__file__", guest.name) : -1;
}

/* No Python starts with a backtick; a leading byte past ASCII may be a byte order mark. */
static bool needs_preparing(const struct turn_request *request)
{
    const char *text = request->source;
    while (Py_ISSPACE(*text))
        text++;
    return request->is_file || *text == '`' || (*text == '~' && text[1] == '~') || (*text & 0x80) ||
           strlen(request->source) != request->source_size;
}

/* What a turn holds until its reply is made. */
struct turn {
    char *request;      /* if `prepare` has taken one */
    bool is_open;       /* and its header has been applied */
    PyObject *prepared; /* the source, if it is not the request's own bytes */
    PyObject *code, *value, *error;
    bool has_exited; /* by `os._exit` */
};

/* What `prepare` leaves for `execute`. */
static struct turn waiting;

static int read_source(struct turn *turn, const struct turn_request *request)
{
    guest.source = request->source;
    guest.source_size = request->source_size;
    if (!needs_preparing(request))
        return 0;
    turn->prepared =
        call_python("source", "prepare", "(y#i)", guest.source, guest.source_size, request->is_file);
    if (!turn->prepared || !PyBytes_Check(turn->prepared))
        return -1;
    guest.source = PyBytes_AS_STRING(turn->prepared);
    guest.source_size = (size_t)PyBytes_GET_SIZE(turn->prepared);
    return 0;
}

void turn_prepare(char *bytes, size_t size)
{
    struct turn_request request;
    waiting.request = bytes;
    waiting.is_open = request_open(bytes, size, &request) == 0;
    if (waiting.is_open && read_source(&waiting, &request) == 0)
        waiting.code = compile();
    waiting.error = PyErr_GetRaisedException();
}

/* A session gets its inputs even from a turn that does not compile. */
static PyObject *run_prepared(struct turn *turn, const char *inputs, size_t size)
{
    platform_begin_turn();
    if (turn->is_open && apply_inputs(inputs, size) < 0) {
        Py_CLEAR(turn->error);
        return NULL;
    }
    return program_run(turn->code);
}

static PyObject *run_request(struct turn *turn, const char *bytes, size_t size)
{
    struct turn_request request;
    if (request_apply(bytes, size, &request) < 0 ||
        (request.stop && discard(call_python("stopping", "stop_at", "(N)", request.stop)) < 0) ||
        read_source(turn, &request) < 0)
        return NULL;
    if (guest.scout)
        return call_python("scout", "run", "(y#OO)", guest.source, guest.source_size, guest.name,
                           guest.namespace);
    turn->code = compile();
    return program_run(turn->code);
}

static bool is_clean_exit(PyObject *error)
{
    if (!PyObject_TypeCheck(error, (PyTypeObject *)PyExc_SystemExit))
        return false;
    PyObject *code = ((PySystemExitObject *)error)->code;
    return !code || Py_IsNone(code) || (PyLong_Check(code) && _PyLong_Sign(code) == 0);
}

/* Keeps the first failure of a turn. */
static void note_failure(struct turn *turn)
{
    PyObject *error = PyErr_GetRaisedException();
    if (turn->error)
        Py_XDECREF(error);
    else
        turn->error = error;
}

/* The status that was given to `os._exit` takes the place of any other outcome. */
static void note_exit(struct turn *turn)
{
    Py_CLEAR(turn->error);
    turn->error = exiting_finish();
    turn->has_exited = true;
}

/* Runs the program and its threads, and leaves either a value or an error. */
static void run_to_end(struct turn *turn, const char *bytes, size_t size)
{
    turn->value = (turn->request ? run_prepared : run_request)(turn, bytes, size);
    note_failure(turn);
    if (PyList_GET_SIZE(guest.threads) && !guest.ending &&
        discard(call_python("threads", "run_waiting", "()")) < 0)
        note_failure(turn);
    if (guest.is_exiting)
        note_exit(turn);
    if (guest.ending) {
        Py_CLEAR(turn->error);
        Py_XSETREF(turn->value, Py_None);
    } else if (turn->error && is_clean_exit(turn->error)) {
        Py_CLEAR(turn->error);
        Py_XSETREF(turn->value, program_result());
        note_failure(turn);
    }
}

/* Whether its class has a `__del__` that this run has defined. Those of the image are immortal. */
static bool has_new_finalizer(PyObject *object)
{
    if (!Py_TYPE(object)->tp_finalize)
        return false;
    PyObject *name = PyUnicode_InternFromString("__del__");
    PyObject *finalizer = name ? _PyType_Lookup(Py_TYPE(object), name) : NULL;
    Py_XDECREF(name);
    return finalizer && !_Py_IsImmortal(finalizer) && !Py_IS_TYPE(finalizer, &PyWrapperDescr_Type);
}

/* Looks through one of the collector's lists, newest first. The frozen list starts with the image's objects.
 */
static bool holds_new_finalizer(PyGC_Head *all)
{
    for (PyGC_Head *each = _PyGCHead_PREV(all); each != all; each = _PyGCHead_PREV(each)) {
        if (_Py_IsImmortal(_Py_FROM_GC(each)) &&
            all == &_PyInterpreterState_GET()->gc.permanent_generation.head)
            break;
        if (has_new_finalizer(_Py_FROM_GC(each)))
            return true;
    }
    return false;
}

/* Freeing the globals would cost every run, so only one that has left such an object pays for it. */
static bool has_finalizers(void)
{
    struct _gc_runtime_state *gc = &_PyInterpreterState_GET()->gc;
    if (guest.turn || !guest.is_frozen)
        return false;
    for (int age = 0; age < NUM_GENERATIONS; age++)
        if (holds_new_finalizer(&gc->generations[age].head))
            return true;
    return holds_new_finalizer(&gc->permanent_generation.head);
}

static bool needs_close(void)
{
    PyInterpreterState *python = _PyInterpreterState_GET();
    return guest.needs_close || PyList_GET_SIZE(guest.files) || (python->atexit.ncallbacks && !guest.turn) ||
           has_finalizers() || PyDict_GetItem(python->sysdict, &_Py_ID(stdout)) != standard_output ||
           PyDict_GetItem(python->sysdict, &_Py_ID(stderr)) != standard_error;
}

static uint64_t conclude(struct turn *turn)
{
    uint64_t reply = turn->error ? 0 : reply_value(turn->value);
    Py_CLEAR(turn->value);
    note_failure(turn);
    if (turn->error)
        reply = reply_error(turn->error);
    bool succeeded = !turn->error && !guest.ending && !turn->has_exited;
    Py_CLEAR(turn->error);
    if ((turn->has_exited && !guest.turn) || !needs_close())
        return reply;

    guest.needs_close = false;
    if (discard(call_python("turn", "close", "(iii)", !guest.turn, succeeded, has_finalizers())) < 0) {
        note_failure(turn);
        if (succeeded && !guest.ending) {
            reply_free((void *)(uintptr_t)reply); // NOLINT(performance-no-int-to-ptr): the ABI packs it
            reply = reply_error(turn->error);
        }
        Py_CLEAR(turn->error);
    }
    return reply;
}

/* The program may call `os._exit` as late as in an `atexit` function, when there is a reply already. */
static uint64_t conclude_again(struct turn *turn, uint64_t reply)
{
    reply_free((void *)(uintptr_t)reply); // NOLINT(performance-no-int-to-ptr): the ABI packs it
    note_exit(turn);
    reply = is_clean_exit(turn->error) ? reply_value(Py_None) : reply_error(turn->error);
    Py_CLEAR(turn->error);
    return reply;
}

static bool may_run_again(PyObject *code)
{
    PyObject *constants = ((PyCodeObject *)code)->co_consts;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(constants); i++)
        if (PyCode_Check(PyTuple_GET_ITEM(constants, i)))
            return true;
    return Py_REFCNT(code) > 1;
}

/* Without the memory for it, later tracebacks only lack these lines. */
static void keep_source(void)
{
    PyObject *source = PyBytes_FromStringAndSize(guest.source, (Py_ssize_t)guest.source_size);
    if (!source || PyDict_SetItem(guest.sources, guest.name, source) < 0)
        PyErr_Clear();
    Py_XDECREF(source);
}

uint64_t turn_execute(const char *bytes, size_t size)
{
    struct turn turn = waiting;
    waiting = (struct turn){0};
    run_to_end(&turn, bytes, size);
    uint64_t reply = conclude(&turn);
    if (guest.is_exiting)
        reply = conclude_again(&turn, reply);
    if (guest.ending)
        ending_clear();
    if (guest.turn && turn.code && may_run_again(turn.code))
        keep_source();
    guest.source = NULL;
    Py_XDECREF(turn.code);
    Py_XDECREF(turn.prepared);
    free(turn.request);
    return reply;
}
