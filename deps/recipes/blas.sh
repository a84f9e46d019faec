# OpenBLAS's BLAS, on its portable C kernels, which it keeps under the name of RISC-V, and our product.
title="BLAS for WebAssembly (about two minutes)"
sources=(openblas)
needs=(zig)
files=(guest/analysis/blas/{product,workspace}.c)

# Usage: size_workspace LENGTH FILE...   Those routines copy vectors, and take for granted that they fit.
size_workspace() {
    sed -i "/#include \"common.h\"/a void *blas_memory_for(unsigned long long);\\
#define blas_memory_alloc(unused) blas_memory_for(($1) * COMPSIZE * sizeof(FLOAT))" "${@:2}"
}

build() {
    PATH=$(folder_of zig)/bin:$PATH
    unpack openblas
    cd openblas/OpenBLAS
    # What the build would learn from the compiler. Of the systems that it knows, Haiku asks the least.
    printf '%s\n' COMPILER_CLANG OS_HAIKU ARCH_RISCV64 BINARY_32 >ctest.c
    sed -i /-march=rv64/d Makefile.{prebuild,riscv64}
    cp "$root/guest/analysis/blas/product.c" kernel/generic
    cp "$root/guest/analysis/blas/workspace.c" driver/others/memory.c
    sed -i -E '/^[SD](GEMM|TRMM)/ { s/gemmkernel_2x2/product/; s/_2(x2)?\.c/_4\1.c/; s/4x2/4x4/; }' \
        kernel/riscv64/KERNEL.RISCV64_GENERIC
    # The workspace counts towards every run's memory, so it and the blocks that go into it are smaller.
    sed -i -E '/^#ifdef RISCV64_GENERIC/,/^#endif/ { s/([SD]GEMM_DEFAULT_UNROLL_. +)2/\14/; s/(_R\s+)[0-9]+/\12048/; }' param.h
    sed -i -E 's/(BUFFER_SIZE +\( )32/\116/' common_riscv64.h
    size_workspace '1ULL * m + n' interface/{,z}{gbmv,ger}.c
    size_workspace '2ULL * n' interface/{,z}{sbmv,tbmv,tbsv}.c interface/zhbmv.c
    sed -i 's/^COMMONOBJS\t =.*/COMMONOBJS = memory.o xerbla.o/' driver/others/Makefile
    sed -i -E 's/^int +(BLASFUNC\(xerbla)/void \1/; /return 0;/d' common_interface.h driver/others/xerbla.c
    make -j"$jobs" libs CC=wasi-cc AR=wasi-ar RANLIB=wasi-ranlib HOSTCC=cc TARGET=RISCV64_GENERIC NOFORTRAN=1 \
        NO_{LAPACK,CBLAS,SHARED}=1 USE_THREAD=0 NUM_THREADS=1 NEED_PIC= \
        COMMON_OPT="-O2 -w -D_WASI_EMULATED_MMAN"
    install -D -m644 libopenblas.a "$out/lib/libblas.a"
    install -D -m644 LICENSE "$out/licenses/LICENSE.openblas"
}
