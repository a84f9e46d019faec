# bzip2's library for the guest.
title="bzip2 for WebAssembly"
sources=(bzip2)
needs=(zig)

build() {
    PATH=$(folder_of zig)/bin:$PATH
    unpack bzip2
    cd bzip2
    wasi-cc -O2 -D_WASI_EMULATED_SIGNAL -c {blocksort,bzlib,compress,crctable,decompress,huffman,randtable}.c
    mkdir "$out"/{include,lib}
    wasi-ar rcs "$out/lib/libbz2.a" ./*.o
    cp bzlib.h "$out/include"
}
