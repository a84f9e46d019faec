/* libc's `localeconv`, from which the format "n" of int, float, complex and Decimal takes its separators.
 * `_isolet.locales` has the rest of a locale. libc's own printf and strtod never ask, so they keep the dot.
 */
#include "guest.h"

#include <locale.h>

static PyObject *separators; /* keeps the strings below alive */
static struct lconv conventions = {.decimal_point = ".", .thousands_sep = "", .grouping = ""};

struct lconv *localeconv(void)
{
    return &conventions;
}

PyObject *locale_set_separators(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct lconv wanted = conventions;
    if (!PyArg_ParseTuple(args, "ssy", &wanted.decimal_point, &wanted.thousands_sep, &wanted.grouping))
        return NULL;
    conventions = wanted;
    Py_XSETREF(separators, Py_NewRef(args));
    Py_RETURN_NONE;
}

bool locale_names_dates(void)
{
    return strcmp(setlocale(LC_TIME, NULL), "C") != 0;
}
