# The build folder that CPython's configure script leaves for wasm32-wasi. It names the source as ../cpython and
# its tools through PATH, so any later build can copy it and choose its own OPT and Modules/Setup.local.
title="CPython's configuration (about a minute)"
sources=(cpython)
needs=(zig)

# A cross-build cannot test for unaligned access; libc has stubs for mmap and dlopen, and no pthread.h.
answers=(ac_cv_aligned_required=no ac_cv_func_{mmap,dlopen}=no ac_cv_lib_dl_dlopen=no
    ac_cv_have_pthread_t=yes ac_cv_sizeof_pthread_t=4)

build() {
    unpack cpython
    mkdir bin build
    # configure asks the native Python only for its version, so it need not wait for one.
    printf '#!/bin/sh\necho 3.13\n' >bin/python3.13
    chmod +x bin/python3.13
    PATH=$PWD/bin:$(folder_of zig)/bin:$PATH
    cd build
    CONFIG_SITE=../cpython/Tools/wasm/config.site-wasm32-wasi ../cpython/configure \
        --host=wasm32-unknown-wasip1 --build="$(uname -m)-pc-linux-gnu" --with-build-python=python3.13 \
        --prefix=/usr/local --disable-test-modules --without-ensurepip --with-pkg-config=no \
        --with-system-libmpdec=no --with-pymalloc --without-mimalloc --with-hash-algorithm=siphash13 \
        --with-tzpath=/usr/share/zoneinfo \
        CC=wasi-cc AR=wasi-ar RANLIB=wasi-ranlib READELF=true OPT="-DNDEBUG -O2" CFLAGS= CPPFLAGS= LDFLAGS= \
        INSTALL=install MKDIR_P="mkdir -p" "${answers[@]}"
    sed -i "s|$(dirname "$PWD")|..|g" Makefile Makefile.pre
    rm config.log config.status
    cp -r . "$out/build"
}
