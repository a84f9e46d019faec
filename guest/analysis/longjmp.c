/* The functions that Clang turns setjmp and longjmp into, which Zig's C library lacks. A longjmp throws. Each
 * function that called setjmp catches that, and asks whether the jump is to one of its own labels. */
#include <stdint.h>

enum { LONGJMP_TAG = 1 };

/* What a jmp_buf holds. */
struct target {
    void *invocation;
    uint32_t label;
    /* Compiled code reads this, so its layout is fixed. */
    struct jump {
        struct target *target;
        int value;
    } jump;
};

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
void __wasm_setjmp(struct target *target, uint32_t label, void *invocation);
uint32_t __wasm_setjmp_test(const struct target *target, const void *invocation);
void __wasm_longjmp(struct target *target, int value);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

void __wasm_setjmp(struct target *target, uint32_t label, void *invocation)
{
    target->invocation = invocation;
    target->label = label;
}

uint32_t __wasm_setjmp_test(const struct target *target, const void *invocation)
{
    return target->invocation == invocation ? target->label : 0;
}

void __wasm_longjmp(struct target *target, int value)
{
    target->jump = (struct jump){target, value ? value : 1};
    __builtin_wasm_throw(LONGJMP_TAG, &target->jump);
}
