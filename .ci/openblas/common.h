/* What guest/analysis/blas takes from OpenBLAS's header, so that it can be linted without building that. */
typedef long BLASLONG;
typedef double FLOAT;
enum { BUFFER_SIZE = 16 << 20 };
