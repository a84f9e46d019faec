/* Gives the generator behind numpy.random's functions a new state in each run. The link redirects the callers
 * of each `__wrap_` function to it. */
#include "../guest.h"

#include <unistd.h>

/* As in NumPy's mt19937.h. */
enum { KEY_WORDS = 624 };
static struct twister {
    uint32_t key[KEY_WORDS];
    int position;
} *twister;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
int __real_image_prepare(void);
int __wrap_image_prepare(void);
void __real_platform_begin_turn(void);
void __wrap_platform_begin_turn(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

int __wrap_image_prepare(void)
{
    PyObject *module = __real_image_prepare() < 0 ? NULL : PyImport_ImportModule("_isolet_science");
    PyObject *capsule = module ? PyObject_CallMethod(module, "new_global_generator", NULL) : NULL;
    /* A bitgen_t starts with the address of its state. */
    struct twister **generator = capsule ? PyCapsule_GetPointer(capsule, "BitGenerator") : NULL;
    if (!generator)
        return -1;
    twister = *generator;
    return 0;
}

/* Vigna's SplitMix64. */
static uint64_t split_mix(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Later turns go on from where the first left off, so a seed set by the program lasts. The host knows of this
 * draw, and serves it from another stream than the program's (docs/guest-abi.md). */
void __wrap_platform_begin_turn(void)
{
    uint64_t streams[4];
    __real_platform_begin_turn();
    if (!twister || guest.turn > 1)
        return;
    if (getentropy(streams, sizeof streams) != 0)
        abort();
    for (size_t i = 0; i < KEY_WORDS / 2; i++) {
        uint64_t bits = split_mix(&streams[i % Py_ARRAY_LENGTH(streams)]);
        memcpy(&twister->key[2 * i], &bits, sizeof bits);
    }
    twister->position = KEY_WORDS;
}
