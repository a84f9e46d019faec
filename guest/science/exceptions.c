/* The guest cannot unwind, so a C++ exception ends the run. NumPy and pandas throw when memory runs out,
 * which the host has seen and reports as such. */
#include <stddef.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
void *__cxa_allocate_exception(size_t size);
void __cxa_throw(void *exception, void *type, void *(*destroy)(void *));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

void *__cxa_allocate_exception(size_t size)
{
    (void)size;
    __builtin_trap();
}

void __cxa_throw(void *exception, void *type, void *(*destroy)(void *))
{
    (void)exception, (void)type, (void)destroy;
    __builtin_trap();
}
