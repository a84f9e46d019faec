#include "program/traps.h"

/* An instruction with a prefix byte is numbered prefix << 8 | the number after it. */
enum {
    ANY = -1,
    I32_REM_S = 0x6f,
    I32_REM_U = 0x70,
    I64_REM_S = 0x81,
    I64_REM_U = 0x82,
    I32_DIV_S = 0x6d,
    I64_DIV_S = 0x7f,
    GC_PREFIX = 0xfb,
    ARRAY_NEW_DATA = 0xfb09,
    ARRAY_INIT_DATA = 0xfb12,
};

/* V8 tells apart some traps that Wasmtime does not, and for those the instruction decides. First match wins.
 */
static const struct {
    wasmtime_trap_code_t code;
    int instruction;
    const char *text;
} texts[] = {
    {WASMTIME_TRAP_CODE_CAST_FAILURE, ANY, "illegal cast"},
    {WASMTIME_TRAP_CODE_UNREACHABLE_CODE_REACHED, ANY, "unreachable"},
    {WASMTIME_TRAP_CODE_ARRAY_OUT_OF_BOUNDS, ANY, "array element access out of bounds"},
    {WASMTIME_TRAP_CODE_NULL_REFERENCE, ANY, "dereferencing a null pointer"},
    {WASMTIME_TRAP_CODE_INTEGER_DIVISION_BY_ZERO, I32_REM_S, "remainder by zero"},
    {WASMTIME_TRAP_CODE_INTEGER_DIVISION_BY_ZERO, I32_REM_U, "remainder by zero"},
    {WASMTIME_TRAP_CODE_INTEGER_DIVISION_BY_ZERO, I64_REM_S, "remainder by zero"},
    {WASMTIME_TRAP_CODE_INTEGER_DIVISION_BY_ZERO, I64_REM_U, "remainder by zero"},
    {WASMTIME_TRAP_CODE_INTEGER_DIVISION_BY_ZERO, ANY, "divide by zero"},
    {WASMTIME_TRAP_CODE_INTEGER_OVERFLOW, I32_DIV_S, "divide result unrepresentable"},
    {WASMTIME_TRAP_CODE_INTEGER_OVERFLOW, I64_DIV_S, "divide result unrepresentable"},
    {WASMTIME_TRAP_CODE_INTEGER_OVERFLOW, ANY, "float unrepresentable in integer range"},
    {WASMTIME_TRAP_CODE_BAD_CONVERSION_TO_INTEGER, ANY, "float unrepresentable in integer range"},
    {WASMTIME_TRAP_CODE_ALLOCATION_TOO_LARGE, ANY, TRAP_ARRAY_TOO_LARGE},
    {WASMTIME_TRAP_CODE_STACK_OVERFLOW, ANY, "Maximum call stack size exceeded"},
    {WASMTIME_TRAP_CODE_TABLE_OUT_OF_BOUNDS, ANY, "table index is out of bounds"},
    {WASMTIME_TRAP_CODE_INDIRECT_CALL_TO_NULL, ANY, "null function"},
    {WASMTIME_TRAP_CODE_BAD_SIGNATURE, ANY, "function signature mismatch"},
    {WASMTIME_TRAP_CODE_MEMORY_OUT_OF_BOUNDS, ARRAY_NEW_DATA, "data segment out of bounds"},
    {WASMTIME_TRAP_CODE_MEMORY_OUT_OF_BOUNDS, ARRAY_INIT_DATA, "data segment out of bounds"},
    {WASMTIME_TRAP_CODE_MEMORY_OUT_OF_BOUNDS, ANY, "memory access out of bounds"},
};

static int instruction_at(const wasm_trap_t *trap, isolet_bytes module)
{
    wasm_frame_t *frame = wasm_trap_origin(trap);
    if (!frame)
        return ANY;
    struct reader code = {module, false};
    reader_take(&code, wasm_frame_module_offset(frame));
    wasm_frame_delete(frame);
    int first = (uint8_t)*reader_take(&code, 1).data;
    return first == GC_PREFIX ? first << 8 | (uint8_t)reader_number(&code) : first;
}

const char *trap_text(const wasm_trap_t *trap, isolet_bytes module)
{
    wasmtime_trap_code_t code = 0;
    if (!trap || !wasmtime_trap_code(trap, &code))
        return NULL;
    int instruction = instruction_at(trap, module);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i].code == code && (texts[i].instruction == ANY || texts[i].instruction == instruction))
            return texts[i].text;
    return NULL;
}
