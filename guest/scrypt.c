/* The memory-hard step of scrypt, ROMix of RFC 7914. `_isolet.hashing` has the rest. */
#include "guest.h"

enum { WORDS = 16, BLOCK = WORDS * sizeof(uint32_t) };

static void quarter_round(uint32_t *x, int a, int b, int c, int d)
{
    x[b] ^= __builtin_rotateleft32(x[a] + x[d], 7);
    x[c] ^= __builtin_rotateleft32(x[b] + x[a], 9);
    x[d] ^= __builtin_rotateleft32(x[c] + x[b], 13);
    x[a] ^= __builtin_rotateleft32(x[d] + x[c], 18);
}

/* Makes `state` the Salsa20/8 core of itself and `block` together. */
static void salsa(uint32_t state[WORDS], const uint32_t *block)
{
    uint32_t x[WORDS];
    for (int i = 0; i < WORDS; i++)
        x[i] = state[i] ^= block[i];
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < WORDS; i += 5)
            quarter_round(x, i, (i + 4) % WORDS, (i + 8) % WORDS, (i + 12) % WORDS);
        for (int i = 0; i < 4; i++)
            quarter_round(x, 5 * i, 4 * i + (i + 1) % 4, 4 * i + (i + 2) % 4, 4 * i + (i + 3) % 4);
    }
    for (int i = 0; i < WORDS; i++)
        state[i] += x[i];
}

static void mix_blocks(const uint32_t *from, uint32_t *to, size_t blocks)
{
    uint32_t state[WORDS];
    memcpy(state, from + (blocks - 1) * WORDS, BLOCK);
    for (size_t i = 0; i < blocks; i++) {
        salsa(state, from + i * WORDS);
        memcpy(to + (i / 2 + i % 2 * blocks / 2) * WORDS, state, BLOCK);
    }
}

PyObject *scrypt_mix(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *given;
    Py_ssize_t size;
    Py_ssize_t cost;
    if (!PyArg_ParseTuple(args, "y#n", &given, &size, &cost))
        return NULL;
    size_t words = (size_t)size / sizeof(uint32_t);
    uint32_t *table =
        size && size % (2 * BLOCK) == 0 && cost > 0 ? calloc((size_t)cost + 2, (size_t)size) : NULL;
    if (!table)
        return PyErr_NoMemory();
    memcpy(table, given, (size_t)size);
    for (size_t i = 0; i < (size_t)cost; i++)
        mix_blocks(table + i * words, table + (i + 1) * words, words / WORDS);
    uint32_t *x = table + (size_t)cost * words;
    for (Py_ssize_t round = 0; round < cost; round++) {
        const uint32_t *chosen = table + x[words - WORDS] % (size_t)cost * words;
        for (size_t i = 0; i < words; i++)
            x[words + i] = x[i] ^ chosen[i];
        mix_blocks(x + words, x, words / WORDS);
    }
    PyObject *mixed = PyBytes_FromStringAndSize((const char *)x, size);
    free(table);
    return mixed;
}
