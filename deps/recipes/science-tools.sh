# What meson needs to build extension modules for the guest: compilers, CPython's headers and their description.
title="the toolchain for NumPy and pandas"
sources=(cpython)
needs=(zig cpython-config)
files=(deps/science/cc deps/science/include/{fenv,isolet_product,libcxx_config}.h)

build() {
    unpack cpython
    mkdir "$out/bin"
    ln -s "../$(basename "$(folder_of zig)")" "$out/zig"
    cp "$root/deps/science/cc" "$out/bin/science-cc"
    cp "$root/deps/science/cc" "$out/bin/science-c++"
    cp -r "$root/deps/science/include" "$out"
    cp -r cpython/Include "$out/python"
    cp "$(folder_of cpython-config)/build/pyconfig.h" "$out/python"
    sed -i 's/\brestrict\b/__restrict/g' "$out/python/cpython/pthread_stubs.h" # C++ includes it too

    cat >"$out/cross.ini" <<END
[binaries]
c = 'science-cc'
cpp = 'science-c++'
ar = '@DIRNAME@' / 'zig/bin/wasi-ar'
cython = 'cython'
python = 'python3'
python3 = 'python3'
[properties]
needs_exe_wrapper = true
skip_sanity_check = true
longdouble_format = 'IEEE_QUAD_LE'
[host_machine]
system = 'wasi'
cpu_family = 'wasm32'
cpu = 'wasm32'
endian = 'little'
END
    cat >"$out/build-details.json" <<END
{"schema_version": "1.0", "base_prefix": ".", "platform": "wasi-0.0.0-wasm32",
 "language": {"version": "3.13"}, "implementation": {"name": "cpython"},
 "abi": {"flags": [], "extension_suffix": ".so", "stable_abi_suffix": ".so"},
 "libpython": {"link_extensions": false}, "c_api": {"headers": "python"}}
END
}
