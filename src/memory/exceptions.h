/* The heap in which Wasmtime keeps a guest's exceptions while they are thrown and caught. */
#pragma once

#include <wasmtime.h>

/* An empty heap with `reserved` bytes of address space and a guard after them. Its store frees it. */
wasmtime_error_t *exceptions_new_heap(size_t reserved, size_t guard, wasmtime_linear_memory_t *out);
