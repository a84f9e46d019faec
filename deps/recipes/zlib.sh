# zlib for the guest.
title="zlib for WebAssembly"
sources=(zlib)
needs=(zig)

build() {
    PATH=$(folder_of zig)/bin:$PATH
    unpack zlib
    cd zlib
    wasi-cc -O2 -c {adler32,compress,crc32,deflate,inffast,inflate,inftrees,trees,uncompr,zutil}.c
    mkdir "$out"/{include,lib}
    wasi-ar rcs "$out/lib/libz.a" ./*.o
    cp zlib.h zconf.h "$out/include"
}
