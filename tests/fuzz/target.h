/* What each fuzz target defines. A finding is a failed assertion or a sanitizer's report. */
#ifndef ISOLET_TESTS_FUZZ_TARGET_H
#define ISOLET_TESTS_FUZZ_TARGET_H

#include "checks.h"

/* Both return 0, and the first is optional. */
__attribute__((weak)) int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_SET_UP                                                                                          \
    static void set_up(void);                                                                                \
    int LLVMFuzzerInitialize(int *count, char ***arguments)                                                  \
    {                                                                                                        \
        (void)count, (void)arguments;                                                                        \
        set_up();                                                                                            \
        return 0;                                                                                            \
    }                                                                                                        \
    static void set_up(void)

#define FUZZ_TARGET                                                                                          \
    static void try_input(isolet_bytes input);                                                               \
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)                                             \
    {                                                                                                        \
        try_input((isolet_bytes){(const char *)data, size});                                                 \
        return 0;                                                                                            \
    }                                                                                                        \
    static void try_input(isolet_bytes input)

#endif
