/* Each module that meson builds gets a private copy of these. SciPy and scikit-learn do not always check for
 * NULL, and WebAssembly lets them use address 0, so they would go on to a wrong answer. This ends the run. */
#define _GNU_SOURCE 1 // NOLINT: the C library's name
#include <stdlib.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C library's names
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void *checked(void *block, size_t size)
{
    if (block || !size)
        return block;
    /* The host blames memory only once it has refused some, and an absurd size never got as far as that. */
    while (__builtin_wasm_memory_grow(0, 1024) != (size_t)-1)
        continue;
    abort();
}

void *malloc(size_t size)
{
    return checked(__libc_malloc(size), size);
}

void *calloc(size_t count, size_t size)
{
    return checked(__libc_calloc(count, size), count ? size : 0);
}

void *realloc(void *block, size_t size)
{
    return checked(reallocarray(block, 1, size), size);
}
