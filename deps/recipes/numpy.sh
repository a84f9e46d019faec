# NumPy for the guest, with its tests and their extension modules.
source "$root/deps/science/meson.sh"
title="NumPy for WebAssembly (about three minutes)"
sources=(numpy)
needs=(science-tools)
mapfile -t files < <(cd "$root" && LC_ALL=C && printf '%s\n' deps/patches/numpy/*.patch)
files+=(deps/science/meson.sh deps/requirements-science-build.txt)

meson=(python3 numpy/vendored-meson/meson/meson.py)
options=(-D{blas,lapack,cpu-baseline,cpu-dispatch}=none -Dallow-noblas=true
    -Ddisable-{highway,intel-sort,optimization,svml,threading}=true)

build() {
    use_science_tools
    unpack_patched numpy
    meson_build numpy "${options[@]}"
    cp numpy/LICENSE.txt "$out/site/numpy"
}
