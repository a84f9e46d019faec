#include "program/text.h"

#include <fenv.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Enough for the largest double, written out in full. */
enum { DIGITS_MAX = 330 };

isolet_bytes text_without_bom(isolet_bytes text)
{
    return text_starts_with(text, LITERAL("\uFEFF")) ? text_from(text, 3) : text;
}

isolet_bytes text_cut(isolet_bytes text, size_t count)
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

bool text_repair_surrogates(char *text, size_t size)
{
    static const char replacement[3] = {'\xef', '\xbf', '\xbd'};
    bool found = false;
    for (char *at = memchr(text, 0xed, size); at; at = memchr(at + 1, 0xed, (size_t)(text + size - at - 1))) {
        if (is_surrogate(at)) {
            memcpy(at, replacement, sizeof replacement);
            found = true;
        }
    }
    return found;
}

/* Returns the number of bytes that the escape stands for. */
static size_t put_escape(struct buffer *out, const char *at)
{
    static const char plain[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    static const char digits[] = "0123456789abcdef";
    const char *known = *at ? strchr(plain, *at) : NULL;
    if (known) {
        buffer_put(out, (char[]){'\\', letters[known - plain]}, 2);
        return 1;
    }
    unsigned unit = is_surrogate(at) ? 0xd000 | (at[1] & 0x3fU) << 6 | (at[2] & 0x3fU) : (uint8_t)*at;
    buffer_put(out,
               (char[]){'\\', 'u', digits[unit >> 12], digits[unit >> 8 & 15], digits[unit >> 4 & 15],
                        digits[unit & 15]},
               6);
    return unit > 0xff ? 3 : 1;
}

void text_put_json(struct buffer *out, isolet_bytes text)
{
    const char *end = text.data + text.size;
    buffer_put_bytes(out, LITERAL("\""));
    for (const char *at = text.data; at < end;) {
        const char *start = at;
        while (at < end && (uint8_t)*at >= ' ' && *at != '"' && *at != '\\' && !is_surrogate(at))
            at++;
        buffer_put(out, start, (size_t)(at - start));
        if (at < end)
            at += put_escape(out, at);
    }
    buffer_put_bytes(out, LITERAL("\""));
}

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
void text_put_rounded(struct buffer *out, int64_t integer)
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

/* printf follows the rounding mode. One digit more than is wanted, cut and not rounded, shows which to use.
 */
static void put_float(struct buffer *out, double real, bool fixed)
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

void text_put_fixed(struct buffer *out, double real)
{
    put_float(out, real, true);
}

void text_put_exact(struct buffer *out, double real)
{
    put_float(out, real, false);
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

int64_t text_to_integer(isolet_bytes text)
{
    return strtoll(skip_space(text.data), NULL, 10);
}

double text_to_float(isolet_bytes text)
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
