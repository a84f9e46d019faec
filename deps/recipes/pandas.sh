# pandas for the guest, with its tests.
source "$root/deps/science/meson.sh"
title="pandas for WebAssembly (about four minutes)"
sources=(pandas)
needs=(science-tools numpy)
mapfile -t files < <(cd "$root" && LC_ALL=C && printf '%s\n' deps/patches/pandas/*.patch)

meson=(meson)
options=(-Doptimization=s)

# pandas imports NumPy to find its headers, and Cython looks beside it for declarations.
stand_in_for_numpy() {
    mkdir -p stand-in/numpy
    cp -r "$1"/*.pxd "$1/_core/include" stand-in/numpy
    echo 'def get_include(): return __path__[0] + "/include"' >stand-in/numpy/__init__.py
    export PYTHONPATH=$PWD/stand-in
}

build() {
    use_science_tools
    unpack_patched pandas
    stand_in_for_numpy "$(folder_of numpy)/site/numpy"
    meson_build pandas "${options[@]}"
    cp -r pandas/LICENSE pandas/LICENSES "$out/site/pandas"
}
