# kiwisolver, which solves matplotlib's constrained layouts.
source "$root/deps/analysis/build.sh"
title="kiwisolver for WebAssembly"
sources=(cppy kiwisolver)
files+=(deps/analysis/patches/kiwisolver/signatures.patch)

build() {
    use_analysis_tools
    unpack_patched kiwisolver
    unpack_wheel cppy cppy
    install_python kiwisolver py/kiwisolver
    compile objects kiwisolver/py/src/*.cpp -Ikiwisolver -Icppy/cppy/include
    extension kiwisolver._cext objects/*.o
}
