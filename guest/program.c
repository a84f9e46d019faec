/* Compiles and runs a turn's source, and finds its value. */
#include "guest.h"

#include <pycore_ast.h>
#include <pycore_compile.h>
#include <pycore_parser.h>
#include <pycore_pyarena.h>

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

int program_init(void)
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

PyObject *program_result(void)
{
    PyObject *result;
    if (program.result_is_old)
        Py_RETURN_NONE;
    return PyDict_GetItemRef(guest.namespace, program.result_name, &result) ? result : Py_None;
}

/* Makes a last statement that is an expression return its value. */
static int return_last_value(asdl_stmt_seq *body, PyArena *arena)
{
    Py_ssize_t count = asdl_seq_LEN(body);
    stmt_ty last = count ? asdl_seq_GET(body, count - 1) : NULL;
    if (!last || last->kind != Expr_kind)
        return 0;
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

PyObject *program_run(PyObject **code)
{
    *code = compile();
    if (!*code || watch_result() < 0)
        return NULL;
    PyObject *value = evaluate(*code);
    return Py_IsNone(value) ? program_result() : value;
}
