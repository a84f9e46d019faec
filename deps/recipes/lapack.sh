# LAPACK, in the translation to C that OpenBLAS keeps.
source "$root/deps/analysis/build.sh"
title="LAPACK for WebAssembly (about three minutes)"
sources=(openblas)
needs=(zig blas)

build() {
    PATH=$(folder_of zig)/bin:$PATH
    unpack openblas
    cd openblas/OpenBLAS/lapack-netlib
    install -D -m644 LICENSE "$out/licenses/LICENSE.lapack"
    cp INSTALL/{?lamch,?roundup_lwork,ilaver}.c SRC/DEPRECATED/*.c SRC
    cd SRC
    # SciPy uses none of these, and BLAS has an xerbla that does not exit.
    rm ./[sdcz]*2stage.c ./?la_*.c ./*{rfsx,svxx,gedmd,gedmdq,geqp3rk,gelqs,geqrs}.c xerbla.c
    # Some files say that a subroutine returns an int and others nothing, and a call of the wrong kind traps.
    sed -i -E 's,(/\* Subroutine \*/ +|extern +)int\b,\1void,' ./*.c
    printf '%s\n' ./*.c | xargs -P"$jobs" -n20 wasi-cc -Os -w -Wno-{return-mismatch,incompatible-function-pointer-types} -c
    archive lapack ./*.o
    wasi-cc -mexec-model=reactor -o all.wasm ./*.o "$(folder_of blas)/lib/libblas.a" \
        -Wl,--no-gc-sections,--fatal-warnings,--error-limit=0
}
