/* The C library's iconv chooses a UTF-8 locale for its thread while it converts. WASI's heeds only the global
 * locale, so it would fail on anything but ASCII. */
#include <errno.h>
#include <iconv.h>
#include <locale.h>

/* libxml2 is compiled to call this instead. */
size_t utf8_iconv(iconv_t converter, char **in, size_t *in_left, char **out, size_t *out_left);

size_t utf8_iconv(iconv_t converter, char **in, size_t *in_left, char **out, size_t *out_left)
{
    const char *locale = setlocale(LC_CTYPE, NULL);
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    size_t result = iconv(converter, in, in_left, out, out_left);
    int error = errno;
    // NOLINTNEXTLINE(clang-analyzer-security.cert.env.InvalidPtr): this library never frees a locale's name
    (void)setlocale(LC_CTYPE, locale);
    errno = error;
    return result;
}
