# The compilers for the analysis image's packages, and the headers of pybind11, which most of them use.
title="the toolchain for the analysis image"
sources=(pybind11)
needs=(science-tools)
files=(deps/analysis/cc deps/analysis/include/{__external_threading,libcxx_threads.h})

build() {
    mkdir "$out/bin"
    ln -s "../$(basename "$(folder_of science-tools)")" "$out/science"
    cp "$root/deps/analysis/cc" "$out/bin/analysis-cc"
    cp "$root/deps/analysis/cc" "$out/bin/analysis-c++"
    cp -r "$root/deps/analysis/include" "$out"
    unpack_wheel pybind11 wheel
    cp -r wheel/pybind11/include/pybind11 "$out/include"
    cp -r wheel/*.dist-info/licenses "$out"
}
