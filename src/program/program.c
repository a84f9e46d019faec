#include "program/program.h"

#include "base/error.h"
#include "base/utf8.h"
#include "wasm/code.h"

enum { HEADER_SIZE = 8, MEMORY_SECTION = 5, HAS_MAXIMUM = 1, REASON_MAX = 1024 };

static bool has_empty_memory(isolet_bytes module)
{
    struct reader sections = {module, false};
    reader_take(&sections, HEADER_SIZE);
    while (sections.rest.size) {
        uint64_t id = reader_number(&sections);
        struct reader section = {reader_field(&sections), false};
        for (uint64_t left = id == MEMORY_SECTION ? reader_number(&section) : 0; left; left--) {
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

static isolet_status load(struct program *program, struct platform *platform, isolet_bytes code,
                          bool may_bridge)
{
    TRY(check_wasmtime(wasmtime_module_deserialize(platform->engine, (const uint8_t *)code.data, code.size,
                                                   &program->module),
                       ISOLET_E_SYSTEM, "cannot load the compiler's output"));
    program->code_size = code.size;
    program->is_bridged = may_bridge && !imports_wasi(program->module);
    if (program->is_bridged)
        return ISOLET_OK;
    /* A module that does not link says why when it is run. */
    wasmtime_error_t *error =
        wasmtime_linker_instantiate_pre(platform->wasi, program->module, &program->command);
    if (error)
        wasmtime_error_delete(error);
    return ISOLET_OK;
}

/* The platform is made while the helper works. */
static isolet_status build(struct program *program, struct platform *platform, isolet_bytes module,
                           bool may_bridge, bool optimise, const atomic_bool *abandoned)
{
    struct compiler compiler;
    TRY(compiler_start(&compiler, module, optimise));
    isolet_status status = may_bridge ? platform_prepare_bridge(platform) : platform_prepare(platform);
    struct buffer report = BUFFER(compiler_code_limit(module.size));
    program->verdict = compiler_finish(&compiler, abandoned, &report);
    if (program->verdict != VERDICT_COMPILED)
        utf8_put_lossy(&program->reason, (isolet_bytes){buffer_bytes(&report).data,
                                                        report.size < REASON_MAX ? report.size : REASON_MAX});
    else if (status == ISOLET_OK)
        status = load(program, platform, buffer_bytes(&report), may_bridge);
    buffer_clear(&report);
    return status;
}

void program_compile(struct program *program, struct platform *platform, isolet_bytes module, bool may_bridge,
                     const atomic_bool *abandoned)
{
    *program = (struct program){.reason = BUFFER(SIZE_MAX), .platform = platform, .module_size = module.size};
    isolet_status status = build(program, platform, module, may_bridge, true, abandoned);
    /* The optimiser's time is cubic in a function's allocations, so ordinary programs can exhaust it. */
    if (status == ISOLET_OK && program->verdict == VERDICT_REFUSED) {
        buffer_truncate(&program->reason, 0);
        status = build(program, platform, module, may_bridge, false, abandoned);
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
    if (program->command)
        wasmtime_instance_pre_delete(program->command);
    if (program->module)
        wasmtime_module_delete(program->module);
    buffer_clear(&program->reason);
}
