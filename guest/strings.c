/* The guest's string and memory functions, in place of libc's byte loops.
 * This is the only file that may use memory.copy and memory.fill. Each is a call into the engine, which costs
 * more than a short copy does, and which no time limit interrupts: so short work stays here and huge work is
 * split. */
#include <stdint.h>
#include <string.h>
#include <wasm_simd128.h>

enum {
    LANES = 16,
    ENGINE_FROM = 256,
    PIECE = 1 << 20,
};

typedef uint16_t __attribute__((aligned(1), may_alias)) loose16;
typedef uint32_t __attribute__((aligned(1), may_alias)) loose32;
typedef uint64_t __attribute__((aligned(1), may_alias)) loose64;
typedef int32_t __attribute__((vector_size(LANES), aligned(1), may_alias)) loose128;

/* Covers sizeof(type) to twice that with two words, both read before either is written. */
#define MOVE_ENDS(type, to, from, size)                                                                      \
    do {                                                                                                     \
        type head = *(const type *)(from);                                                                   \
        type tail = *(const type *)((from) + (size) - sizeof(type));                                         \
        *(type *)(to) = head;                                                                                \
        *(type *)((to) + (size) - sizeof(type)) = tail;                                                      \
    } while (0)

#define FILL_ENDS(type, to, word, size)                                                                      \
    (*(type *)(to) = *(type *)((to) + (size) - sizeof(type)) = (type)(word))

static inline void move_four_vectors(char *to, const char *from, size_t size)
{
    v128_t second = wasm_v128_load(from + LANES);
    v128_t third = wasm_v128_load(from + size - (2 * LANES));
    MOVE_ENDS(loose128, to, from, size);
    wasm_v128_store(to + LANES, second);
    wasm_v128_store(to + size - (2 * LANES), third);
}

__attribute__((noinline)) static void move_pieces(char *to, const char *from, size_t size)
{
    for (; size > PIECE; size -= PIECE) {
        if ((uintptr_t)to > (uintptr_t)from) {
            __builtin_memmove(to + size - PIECE, from + size - PIECE, PIECE);
        } else {
            __builtin_memmove(to, from, PIECE);
            to += PIECE;
            from += PIECE;
        }
    }
    __builtin_memmove(to, from, size);
}

__attribute__((always_inline)) static inline void *move(char *to, const char *from, size_t size)
{
    if (size >= LANES) {
        if (size <= 2 * LANES)
            MOVE_ENDS(loose128, to, from, size);
        else if (size <= 4 * LANES)
            move_four_vectors(to, from, size);
        else if (size <= PIECE)
            __builtin_memmove(to, from, size);
        else
            move_pieces(to, from, size);
    } else if (size >= 8) {
        MOVE_ENDS(loose64, to, from, size);
    } else if (size >= 4) {
        MOVE_ENDS(loose32, to, from, size);
    } else if (size >= 2) {
        MOVE_ENDS(loose16, to, from, size);
    } else if (size) {
        *to = *from;
    }
    return to;
}

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    return move(to, from, size);
}

void *memmove(void *to, const void *from, size_t size)
{
    return move(to, from, size);
}

void *memset(void *start, int byte, size_t size)
{
    char *to = start;
    uint64_t word = (uint8_t)byte * (UINT64_MAX / UINT8_MAX);
    if (size >= ENGINE_FROM) {
        for (; size > PIECE; size -= PIECE, to += PIECE)
            __builtin_memset(to, byte, PIECE);
        __builtin_memset(to, byte, size);
    } else if (size >= LANES) {
        v128_t vector = wasm_u64x2_splat(word);
        char *last = to + size - LANES;
        for (; to < last; to += LANES)
            wasm_v128_store(to, vector);
        wasm_v128_store(last, vector);
    } else if (size >= 8) {
        FILL_ENDS(loose64, to, word, size);
    } else if (size >= 4) {
        FILL_ENDS(loose32, to, word, size);
    } else if (size >= 2) {
        FILL_ENDS(loose16, to, word, size);
    } else if (size) {
        *to = (char)byte;
    }
    return start;
}

int memcmp(const void *left, const void *right, size_t size)
{
    const uint8_t *a = left;
    const uint8_t *b = right;
    size_t at = 0;
    while (size - at >= LANES &&
           !wasm_v128_any_true(wasm_v128_xor(wasm_v128_load(a + at), wasm_v128_load(b + at))))
        at += LANES;
    while (size - at >= 4 && *(const loose32 *)(a + at) == *(const loose32 *)(b + at))
        at += 4;
    while (at < size && a[at] == b[at])
        at++;
    return at < size ? a[at] - b[at] : 0;
}

/* Bit i is set if byte i of the block is either of the two. An aligned block never crosses the end of memory.
 */
static inline uint32_t matches(const char *block, v128_t one, v128_t other)
{
    v128_t bytes = wasm_v128_load(block);
    return wasm_i8x16_bitmask(wasm_v128_or(wasm_i8x16_eq(bytes, one), wasm_i8x16_eq(bytes, other)));
}

/* Returns the offset of the first `one` or `other`, or at least `limit` if the first `limit` bytes hold
 * neither. */
__attribute__((always_inline)) static inline size_t find(const char *text, int one, int other, size_t limit)
{
    v128_t ones = wasm_u8x16_splat((uint8_t)one);
    v128_t others = wasm_u8x16_splat((uint8_t)other);
    size_t skew = (uintptr_t)text % LANES;
    if (!limit)
        return 0;
    uint32_t found = matches(text - skew, ones, others) >> skew;
    if (found)
        return (size_t)__builtin_ctz(found);
    for (size_t at = LANES - skew; at < limit; at += LANES) {
        found = matches(text + at, ones, others);
        if (found)
            return at + (size_t)__builtin_ctz(found);
    }
    return limit;
}

void *memchr(const void *bytes, int byte, size_t size)
{
    size_t at = find(bytes, byte, byte, size);
    return at < size ? (char *)bytes + at : NULL;
}

char *strchr(const char *text, int byte)
{
    const char *end = text + find(text, byte, 0, SIZE_MAX);
    return *end == (char)byte ? (char *)end : NULL;
}

size_t strlen(const char *text)
{
    return find(text, 0, 0, SIZE_MAX);
}

char *strncpy(char *restrict to, const char *restrict from, size_t size)
{
    size_t length = find(from, 0, 0, size);
    if (length >= size)
        return move(to, from, size);
    memset(to + length, 0, size - length);
    return move(to, from, length);
}
