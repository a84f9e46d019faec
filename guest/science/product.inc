/* The part of product.c that is written once for each NUMBER. */

#define WIDTH ((ptrdiff_t)(VECTORS * VECTOR_SIZE / sizeof(NUMBER)))
#define AT(matrix, row, column) (*(NUMBER *)from(matrix, row, column).data)

typedef NUMBER NAMED(vector) __attribute__((vector_size(VECTOR_SIZE)));
typedef union {
    NAMED(vector) vectors[VECTORS];
    NUMBER numbers[WIDTH];
} NAMED(line);

/* Adds to a tile. Past the last of `rows`, that row is worked out again and not used. */
static void NAMED(add_products)(NAMED(line) tile[ROWS], struct isolet_matrix a, ptrdiff_t rows,
                                const NAMED(line) *panel, ptrdiff_t depth)
{
    NAMED(vector) sums[ROWS][VECTORS];
    const char *next[ROWS];
    for (int i = 0; i < ROWS; i++) {
        next[i] = from(a, least(i, rows - 1), 0).data;
        for (int v = 0; v < VECTORS; v++)
            sums[i][v] = tile[i].vectors[v];
    }
    for (ptrdiff_t k = 0, at = 0; k < depth; k++, at += a.column_step)
        for (int i = 0; i < ROWS; i++)
            for (int v = 0; v < VECTORS; v++)
                sums[i][v] += *(const NUMBER *)(next[i] + at) * panel[k].vectors[v];
    for (int i = 0; i < ROWS; i++)
        for (int v = 0; v < VECTORS; v++)
            tile[i].vectors[v] = sums[i][v];
}

/* For at most DEPTH rows and WIDTH columns of b. */
static void NAMED(add_panel)(struct isolet_matrix a, struct isolet_matrix b, struct isolet_matrix c,
                             ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t columns)
{
    NAMED(line) panel[DEPTH];
    for (ptrdiff_t k = 0; k < depth; k++)
        for (ptrdiff_t j = 0; j < WIDTH; j++)
            panel[k].numbers[j] = AT(b, k, least(j, columns - 1));
    for (ptrdiff_t top = 0; top < rows; top += ROWS) {
        NAMED(line) tile[ROWS];
        ptrdiff_t height = least(ROWS, rows - top);
        for (ptrdiff_t i = 0; i < ROWS; i++)
            for (ptrdiff_t j = 0; j < WIDTH; j++)
                tile[i].numbers[j] = AT(c, top + least(i, height - 1), least(j, columns - 1));
        NAMED(add_products)(tile, from(a, top, 0), height, panel, depth);
        for (ptrdiff_t i = 0; i < height; i++)
            for (ptrdiff_t j = 0; j < columns; j++)
                AT(c, top + i, j) = tile[i].numbers[j];
    }
}

void NAMED(isolet_product)(struct isolet_matrix a, struct isolet_matrix b, struct isolet_matrix c,
                           ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t columns)
{
    /* Most of a tile would be wasted on these. */
    ptrdiff_t plain_depth = rows < ROWS || columns < 2 || depth < 4 ? depth : 0;
    for (ptrdiff_t i = 0; i < rows; i++) {
        for (ptrdiff_t j = 0; j < columns; j++) {
            NUMBER sum = 0;
            for (ptrdiff_t k = 0; k < plain_depth; k++)
                sum += AT(a, i, k) * AT(b, k, j);
            AT(c, i, j) = sum;
        }
    }
    for (ptrdiff_t k = plain_depth; k < depth; k += DEPTH)
        for (ptrdiff_t i = 0; i < rows; i += BAND)
            for (ptrdiff_t j = 0; j < columns; j += WIDTH)
                NAMED(add_panel)(from(a, i, k), from(b, k, j), from(c, i, j), least(BAND, rows - i),
                                 least(DEPTH, depth - k), least(WIDTH, columns - j));
}
