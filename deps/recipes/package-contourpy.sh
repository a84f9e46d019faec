# contourpy, which finds matplotlib's contours.
source "$root/deps/analysis/build.sh"
title="contourpy for WebAssembly"
sources=(contourpy)

build() {
    use_analysis_tools
    unpack contourpy
    install_python contourpy lib/contourpy
    compile objects contourpy/src/*.cpp -std=c++17 -fvisibility=hidden \
        -DCONTOURPY_VERSION="$(grep -m1 -oP '^Version: \K.*' contourpy/PKG-INFO)"
    extension contourpy._contourpy objects/*.o
}
