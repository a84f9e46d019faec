/* Compiles a module. A compiler is not hardened against its input, so it runs under limits in a process of
 * its own, the helper isolet-compile (main_compile.c). The host sends it the module over a socket, reads
 * back native code or the reason why there is none, and loads the code. */
#include "program/compiler.h"

#include "engine/runtime.h"
#include "memory/arena.h"
#include "os/helper.h"
#include "os/lacking.h"
#include "wasi/wasi.h"
#include "wasm/code.h"
#include "wasm/walk.h"
#include "worker/workers.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WASM_STACK = 4 << 20, PATIENCE_MS = 20 };

wasm_config_t *compiler_config(void)
{
    wasm_config_t *config = runtime_config(WASM_STACK);
    arena_configure(config);
    wasmtime_config_epoch_interruption_set(config, true);
    wasmtime_config_wasm_gc_set(config, true);
    wasmtime_config_wasm_function_references_set(config, true);
    wasmtime_config_wasm_exceptions_set(config, true);
    wasmtime_config_wasm_tail_call_set(config, true);
    wasmtime_config_parallel_compilation_set(config, false);
    return config;
}

size_t compiler_code_limit(size_t module_size)
{
    return (64 << 20) + 32 * module_size;
}

/* ---- The helper process ---- */

struct compiler {
    pid_t process;
    int socket;
};

/* A helper that dies early shows as a missing report. */
static void send_module(int socket, isolet_bytes module)
{
    for (struct reader unsent = {module, false}; unsent.rest.size;) {
        ssize_t sent = send(socket, unsent.rest.data, unsent.rest.size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            break;
        reader_take(&unsent, sent < 0 ? 0 : (size_t)sent);
    }
    shutdown(socket, SHUT_WR);
}

/* Starts the helper and gives it the module. */
static isolet_status compiler_start(struct compiler *compiler, isolet_bytes module, bool optimise,
                                    bool must_confine)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(ISOLET_E_SYSTEM, "cannot make a socket for the compiler: %m");
    os_close_on_exec(ends[0]);
    os_close_on_exec(ends[1]);
    const struct helper helper = {
        .name = "isolet-compile",
        .role = "the compiler",
        .arguments = {optimise ? COMPILER_OPTIMISE : "", must_confine ? COMPILER_CONFINED : ""},
        .variable = "RAYON_NUM_THREADS=4",
        .descriptors = {ends[1], ends[1], -1},
        .descriptor_count = 3};
    isolet_status status = helper_start(&helper, &compiler->process);
    close(ends[1]);
    if (status != ISOLET_OK) {
        close(ends[0]);
        return status;
    }
    compiler->socket = ends[0];
    send_module(compiler->socket, module);
    return ISOLET_OK;
}

/* A fork of the host may hold the helper's end of the socket, so its death need not show as the end of it. */
static bool read_from_helper(struct compiler *compiler, const atomic_bool *abandoned, void *out, size_t size)
{
    for (size_t have = 0; have < size;) {
        bool ready = poll(&(struct pollfd){compiler->socket, POLLIN, 0}, 1, PATIENCE_MS) > 0;
        if (*abandoned || (!ready && !compiler->process))
            return false;
        if (!ready) {
            if (waitpid(compiler->process, NULL, WNOHANG) != 0)
                compiler->process = 0;
            continue;
        }
        ssize_t got = read(compiler->socket, (char *)out + have, size - have);
        if (got <= 0)
            return false;
        have += (size_t)got;
    }
    return true;
}

/* Waits for the report, unless `abandoned` is raised first, and ends the helper either way.
 * `out` gets the report's bytes, or the reason why there is none. */
static enum verdict compiler_finish(struct compiler *compiler, const atomic_bool *abandoned,
                                    struct buffer *out)
{
    struct compiler_report report;
    bool begun =
        read_from_helper(compiler, abandoned, &report, sizeof report) && report.verdict < VERDICT_FAILED;
    char *room = begun ? buffer_extend(out, report.size) : NULL;
    bool whole = room && read_from_helper(compiler, abandoned, room, report.size);
    close(compiler->socket);
    if (compiler->process)
        helper_end(compiler->process);
    if (whole)
        return (enum verdict)report.verdict;
    buffer_clear(out);
    buffer_put_bytes(out, LITERAL("the compiler ended without an answer"));
    return VERDICT_FAILED;
}

/* ---- What programs link against ---- */

/* Threads that race each make a part, and all but one throw theirs away. A lock held for this long could be
 * left locked by a fork(). */
static isolet_status prepare_wasm_engine(struct linkage *linkage)
{
    wasm_engine_t *none = NULL;
    wasm_engine_t *engine = NULL;
    TRY(runtime_new_with_epochs(compiler_config(), &engine));
    if (!atomic_compare_exchange_strong(&linkage->engine, &none, engine))
        runtime_free(engine);
    return ISOLET_OK;
}

static isolet_status prepare_wasi(struct linkage *linkage)
{
    wasmtime_linker_t *none = NULL;
    wasmtime_linker_t *linker = wasmtime_linker_new(linkage->engine);
    isolet_status status =
        imports_define(linker, wasi_imports.name, wasi_imports.imports, wasi_imports.count);
    if (status != ISOLET_OK || !atomic_compare_exchange_strong(&linkage->wasi, &none, linker))
        wasmtime_linker_delete(linker);
    return status;
}

static isolet_status prepare_bridge(struct linkage *linkage, bridge_maker *make_bridge)
{
    wasmtime_instance_pre_t *none = NULL;
    wasmtime_instance_pre_t *bridge = NULL;
    TRY(make_bridge(linkage->engine, &bridge));
    if (!atomic_compare_exchange_strong(&linkage->bridge, &none, bridge))
        wasmtime_instance_pre_delete(bridge);
    return ISOLET_OK;
}

static isolet_status linkage_prepare(struct linkage *linkage, bridge_maker *make_bridge)
{
    if (!linkage->engine)
        TRY(prepare_wasm_engine(linkage));
    if (!linkage->wasi)
        TRY(prepare_wasi(linkage));
    return make_bridge && !linkage->bridge ? prepare_bridge(linkage, make_bridge) : ISOLET_OK;
}

void linkage_clear(struct linkage *linkage)
{
    if (linkage->bridge)
        wasmtime_instance_pre_delete(linkage->bridge);
    if (linkage->wasi)
        wasmtime_linker_delete(linkage->wasi);
    runtime_free(linkage->engine);
    workers_free(linkage->workers);
}

/* ---- Programs ---- */

enum { HAS_MAXIMUM = 1, REASON_MAX = PROGRAM_REASON_MAX / 4 };

static bool has_empty_memory(isolet_bytes module)
{
    struct reader sections = sections_of(module);
    for (struct section each; sections_next(&sections, &each);) {
        struct reader section = each.content;
        for (uint64_t left = each.id == SECTION_MEMORY ? reader_number(&section) : 0; left; left--) {
            uint64_t flags = reader_number(&section);
            if (reader_number(&section) == 0)
                return true;
            if (flags & HAS_MAXIMUM)
                reader_number(&section);
        }
    }
    return false;
}

static bool imports_wasi(const wasmtime_module_t *module)
{
    wasm_importtype_vec_t imports;
    wasmtime_module_imports(module, &imports);
    bool found = false;
    for (size_t i = 0; i < imports.size && !found; i++) {
        const wasm_name_t *name = wasm_importtype_module(imports.data[i]);
        found = bytes_equal((isolet_bytes){name->data, name->size}, LITERAL("wasi_snapshot_preview1"));
    }
    wasm_importtype_vec_delete(&imports);
    return found;
}

static isolet_status load_native_code(struct program *program, struct linkage *linkage, isolet_bytes code,
                                      bool may_bridge)
{
    TRY(check_wasmtime(
        wasmtime_module_deserialize(linkage->engine, (const uint8_t *)code.data, code.size, &program->module),
        ISOLET_E_SYSTEM, "cannot load the compiler's output"));
    program->code_size = code.size;
    program->is_bridged = may_bridge && !imports_wasi(program->module);
    if (program->is_bridged)
        return ISOLET_OK;
    /* A module that does not link says why when it is run. */
    wasmtime_error_t *error =
        wasmtime_linker_instantiate_pre(linkage->wasi, program->module, &program->command);
    if (error)
        wasmtime_error_delete(error);
    return ISOLET_OK;
}

isolet_status program_load(struct program *program, struct linkage *linkage, isolet_bytes code,
                           bridge_maker *make_bridge)
{
    program->linkage = linkage;
    TRY(linkage_prepare(linkage, make_bridge));
    return load_native_code(program, linkage, code, make_bridge != NULL);
}

static void keep_for_workers(struct program *program, struct buffer *code, bool may_bridge)
{
    static atomic_uint_fast64_t count;
    program->number = ++count;
    program->may_bridge = may_bridge;
    program->code_size = code->size;
    program->code = *code;
    *code = (struct buffer){0};
}

/* The linkage is made while the helper works. */
static isolet_status compile_once(struct program *program, struct linkage *linkage, isolet_bytes module,
                                  bridge_maker *make_bridge, bool optimise, const atomic_bool *abandoned)
{
    struct compiler compiler;
    TRY(compiler_start(&compiler, module, optimise, linkage->workers != NULL));
    isolet_status status = linkage->workers ? ISOLET_OK : linkage_prepare(linkage, make_bridge);
    struct buffer report = BUFFER(compiler_code_limit(module.size));
    program->verdict = compiler_finish(&compiler, abandoned, &report);
    if (program->verdict != VERDICT_COMPILED)
        buffer_put_lossy(
            &program->reason,
            (isolet_bytes){buffer_bytes(&report).data, report.size < REASON_MAX ? report.size : REASON_MAX});
    else if (linkage->workers)
        keep_for_workers(program, &report, make_bridge != NULL);
    else if (status == ISOLET_OK)
        status = load_native_code(program, linkage, buffer_bytes(&report), make_bridge != NULL);
    buffer_clear(&report);
    return status;
}

void program_compile(struct program *program, struct linkage *linkage, isolet_bytes module,
                     bridge_maker *make_bridge, const atomic_bool *abandoned)
{
    *program = (struct program){
        .reason = BUFFER(PROGRAM_REASON_MAX), .linkage = linkage, .module_size = module.size};
    isolet_status status = compile_once(program, linkage, module, make_bridge, true, abandoned);
    /* The optimiser's time is cubic in a function's allocations, so ordinary programs can exhaust it. */
    if (status == ISOLET_OK && program->verdict == VERDICT_REFUSED) {
        buffer_truncate(&program->reason, 0);
        status = compile_once(program, linkage, module, make_bridge, false, abandoned);
    }
    if (status != ISOLET_OK) {
        program->verdict = VERDICT_FAILED;
        buffer_truncate(&program->reason, 0);
        buffer_put_bytes(&program->reason, bytes_from(error_last()));
    }
    program->has_empty_memory = program->verdict == VERDICT_COMPILED && has_empty_memory(module);
}

void program_clear(struct program *program)
{
    struct worker *worker = NULL;
    if (program->number && workers_join(program->linkage->workers, false, &worker) == ISOLET_OK && worker) {
        worker_tell(worker, (struct order){.kind = ORDER_UNLOAD, .a = program->number});
        worker_leave(worker);
    }
    buffer_clear(&program->code);
    if (program->command)
        wasmtime_instance_pre_delete(program->command);
    if (program->module)
        wasmtime_module_delete(program->module);
    buffer_clear(&program->reason);
}
