/* Products of float matrices, in 128-bit vectors. Each element is summed in the order of a plain loop, so the
 * result does not depend on the shapes or the layout. */
#include "../../deps/science/include/isolet_product.h"

/* A tile of ROWS by VECTORS sums stays in registers while a panel of b, which stays in the cache, goes by. */
enum { ROWS = 4, VECTORS = 2, DEPTH = 256, VECTOR_SIZE = 16, BAND = 32 * ROWS };

static ptrdiff_t least(ptrdiff_t a, ptrdiff_t b)
{
    return a < b ? a : b;
}

static struct isolet_matrix from(struct isolet_matrix matrix, ptrdiff_t row, ptrdiff_t column)
{
    matrix.data += row * matrix.row_step + column * matrix.column_step;
    return matrix;
}

#define NUMBER double
#define NAMED(name) name##_DOUBLE
#include "product.inc"
#undef NUMBER
#undef NAMED

#define NUMBER float
#define NAMED(name) name##_FLOAT
#include "product.inc"
