/* OpenBLAS's inner product of real matrices, in 128-bit vectors. It is compiled once for each FLOAT.
 *
 * OpenBLAS has packed a into bands of four rows and b into bands of four columns, each followed by a band of
 * two and one of one if they are left over. */
#include "common.h"

enum { BAND = 4 };

typedef FLOAT column __attribute__((vector_size(BAND * sizeof(FLOAT)), aligned(sizeof(FLOAT))));

static BLASLONG next_band(BLASLONG left)
{
    return left >= BAND ? BAND : left >= 2 ? 2 : 1;
}

static void add_tile(BLASLONG depth, FLOAT alpha, const column *a, const FLOAT *b, FLOAT *c, BLASLONG step)
{
    column sums[BAND] = {0};
    for (BLASLONG k = 0; k < depth; k++)
        for (int j = 0; j < BAND; j++)
            sums[j] += a[k] * b[k * BAND + j];
    for (int j = 0; j < BAND; j++)
        *(column *)(c + j * step) += alpha * sums[j];
}

static FLOAT sum_of_products(BLASLONG depth, const FLOAT *a, BLASLONG rows, const FLOAT *b, BLASLONG columns)
{
    FLOAT sum = 0;
    for (BLASLONG k = 0; k < depth; k++)
        sum += a[k * rows] * b[k * columns];
    return sum;
}

/* Adds alpha times a times b to c, whose columns are `step` apart. */
int CNAME(BLASLONG height, BLASLONG width, BLASLONG depth, FLOAT alpha, FLOAT *a, FLOAT *b, FLOAT *c,
          BLASLONG step)
{
    for (BLASLONG left = 0, columns; left < width; left += columns) {
        columns = next_band(width - left);
        for (BLASLONG top = 0, rows; top < height; top += rows) {
            rows = next_band(height - top);
            const FLOAT *band_a = a + top * depth, *band_b = b + left * depth;
            FLOAT *tile = c + left * step + top;
            if (rows == BAND && columns == BAND) {
                add_tile(depth, alpha, (const column *)band_a, band_b, tile, step);
                continue;
            }
            for (BLASLONG j = 0; j < columns; j++)
                for (BLASLONG i = 0; i < rows; i++)
                    tile[j * step + i] +=
                        alpha * sum_of_products(depth, band_a + i, rows, band_b + j, columns);
        }
    }
    return 0;
}
