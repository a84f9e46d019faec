/* Strings, numbers and the messages of traps, as JavaScript on V8 has them. */
#include "program/javascript.h"

#include <fenv.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Strings ---- */

/* Enough for the largest double, written out in full. */
enum { DIGITS_MAX = 330 };

isolet_bytes js_without_bom(isolet_bytes text)
{
    return has_prefix(text, LITERAL("\uFEFF")) ? skip_bytes(text, 3) : text;
}

isolet_bytes js_cut(isolet_bytes text, size_t count)
{
    size_t size = 0;
    while (size < text.size && ((text.data[size] & 0xc0) == 0x80 || count-- > 0))
        size++;
    return (isolet_bytes){text.data, size};
}

static bool is_surrogate(const char *at)
{
    return (uint8_t)at[0] == 0xed && (uint8_t)at[1] >= 0xa0;
}

void js_repair_surrogates(char *text, size_t size)
{
    static const char replacement[3] = {'\xef', '\xbf', '\xbd'};
    for (char *at = memchr(text, 0xed, size); at; at = memchr(at + 1, 0xed, (size_t)(text + size - at - 1)))
        if (is_surrogate(at))
            memcpy(at, replacement, sizeof replacement);
}

/* Returns the number of bytes that the escape stands for. */
static size_t put_js_escape(struct buffer *out, const char *at)
{
    static const char escaped[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    static const char digits[] = "0123456789abcdef";
    const char *known = *at ? strchr(escaped, *at) : NULL;
    if (known) {
        buffer_put(out, (char[]){'\\', letters[known - escaped]}, 2);
        return 1;
    }
    unsigned unit = is_surrogate(at) ? 0xd000 | (at[1] & 0x3fU) << 6 | (at[2] & 0x3fU) : (uint8_t)*at;
    buffer_put(out,
               (char[]){'\\', 'u', digits[unit >> 12], digits[unit >> 8 & 15], digits[unit >> 4 & 15],
                        digits[unit & 15]},
               6);
    return unit > 0xff ? 3 : 1;
}

void js_put_json(struct buffer *out, isolet_bytes text)
{
    const char *end = text.data + text.size;
    buffer_put_bytes(out, LITERAL("\""));
    for (const char *at = text.data; at < end;) {
        const char *start = at;
        while (at < end && (uint8_t)*at >= ' ' && *at != '"' && *at != '\\' && !is_surrogate(at))
            at++;
        buffer_put(out, start, (size_t)(at - start));
        if (at < end)
            at += put_js_escape(out, at);
    }
    buffer_put_bytes(out, LITERAL("\""));
}

/* ---- Numbers ---- */

/* The host may have chosen a locale with a decimal comma. */
static locale_t enter_c_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t before)
{
    freelocale(uselocale(before));
}

/* JavaScript prints the fewest digits that read back as the same double, and then zeros. */
void js_put_rounded(struct buffer *out, int64_t integer)
{
    uint64_t exact = (uint64_t)fabs((double)integer);
    uint64_t shortest = exact;
    for (uint64_t unit = 10; unit <= exact && unit < UINT64_MAX / 10; unit *= 10) {
        uint64_t rounded = (exact + unit / 2) / unit * unit;
        if ((double)rounded == (double)exact)
            shortest = rounded;
    }
    buffer_printf(out, "%s%" PRIu64, integer < 0 ? "-" : "", shortest);
}

/* printf rounds a tie to even and JavaScript rounds it up, but printf obeys the rounding mode. So this first
 * prints one extra digit, rounding down. If that digit is 5 or more, it prints the number rounding up. */
void js_put_float(struct buffer *out, double real, bool fixed)
{
    if (signbit(real) && !isnan(real))
        buffer_put_bytes(out, LITERAL("-"));
    if (!isfinite(real)) {
        buffer_put_bytes(out, isnan(real) ? LITERAL("nan") : LITERAL("inf"));
        return;
    }
    char digits[DIGITS_MAX];
    locale_t locale = enter_c_locale();
    int mode = fegetround();
    fesetround(FE_TOWARDZERO);
    (void)snprintf(digits, sizeof digits, fixed ? "%.7f" : "%.17e", fabs(real));
    if (digits[strcspn(digits, "e") - 1] >= '5')
        fesetround(FE_UPWARD);
    (void)snprintf(digits, sizeof digits, fixed ? "%f" : "%.17g", fabs(real));
    fesetround(mode);
    leave_c_locale(locale);
    buffer_put_bytes(out, bytes_from(digits));
}

static const char *skip_space(const char *at)
{
    static const char wide[] = "\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
                               "\u2028\u2029\u202f\u205f\u3000\ufeff";
    for (;;) {
        at += strspn(at, " \t\n\v\f\r");
        if (strncmp(at, "\u00a0", 2) == 0)
            at += 2;
        else if ((uint8_t)*at >= 0xe0 && memmem(wide, sizeof wide - 1, at, 3))
            at += 3;
        else
            return at;
    }
}

int64_t js_to_integer(isolet_bytes text)
{
    return strtoll(skip_space(text.data), NULL, 10);
}

double js_to_float(isolet_bytes text)
{
    const char *start = skip_space(text.data);
    const char *digits = start + (*start == '-' || *start == '+');
    if (digits[0] == '0' && (digits[1] | 0x20) == 'x')
        return *start == '-' ? -0.0 : 0.0;
    locale_t locale = enter_c_locale();
    double real = strtod(start, NULL);
    leave_c_locale(locale);
    return isnan(real) ? NAN : real;
}

/* ---- Traps ---- */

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
} trap_messages[] = {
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
    {WASMTIME_TRAP_CODE_ALLOCATION_TOO_LARGE, ANY, JS_ARRAY_TOO_LARGE},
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

const char *js_trap_message(const wasm_trap_t *trap, isolet_bytes module)
{
    wasmtime_trap_code_t code = 0;
    if (!trap || !wasmtime_trap_code(trap, &code))
        return NULL;
    int instruction = instruction_at(trap, module);
    for (size_t i = 0; i < COUNT_OF(trap_messages); i++)
        if (trap_messages[i].code == code &&
            (trap_messages[i].instruction == ANY || trap_messages[i].instruction == instruction))
            return trap_messages[i].text;
    return NULL;
}
