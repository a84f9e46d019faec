# SciPy. Without Fortran it lacks only scipy.odr, which is deprecated.
source "$root/deps/analysis/meson.sh"
title="SciPy for WebAssembly (about twenty minutes)"
sources=(scipy)
needs+=(blas lapack)
files+=(deps/analysis/patches/scipy/{keep-lock,lapack,no-ctypes,signatures,wide-integers}.patch)

prepare() {
    describe openblas 0.3.31
    describe pybind11 3.1.0
    # These serve only SciPy's tests, and one sets the mode of rounding, which WebAssembly cannot.
    sed -i -E "/extension_module\('_(test_(ccallback|deprecation_\w+|internal)|cy?test)'/,/^\)/d" \
        scipy/scipy/{_lib,ndimage,special}/meson.build
}

build() {
    meson_package scipy scipy -Doptimization=s -D_without-fortran=true -Duse-pythran=false \
        -Dc_args=-D_WASI_EMULATED_PROCESS_CLOCKS \
        -Dcpp_args="-D_WASI_EMULATED_PROCESS_CLOCKS -DDUCC0_NO_LOWLEVEL_THREADING"
}
