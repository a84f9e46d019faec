# A Python for the build machine, of the guest's own version: it freezes modules and writes .pyc files.
# It is unoptimised and has few modules, because compiling it costs far more than running it.
title="a native Python for the cross-build"
sources=(cpython)

build() {
    unpack cpython
    cd cpython
    ./configure --quiet --prefix=/usr/local --disable-test-modules --without-ensurepip --without-mimalloc \
        --without-doc-strings --with-pkg-config=no OPT="-DNDEBUG -O0"
    cat >Modules/Setup.local <<'END'
*static*
_opcode _opcode.c
_posixsubprocess _posixsubprocess.c
_struct _struct.c
binascii binascii.c
math mathmodule.c
select selectmodule.c
unicodedata unicodedata.c
END
    make Makefile
    make -j"$jobs" pybuilddir.txt

    local lib=$out/lib/python3.13
    mkdir -p "$out/bin" "$lib/lib-dynload"
    cp python "$out/bin/python3.13"
    rm -r Lib/{test,idlelib}
    cp -r Lib/. build/lib.*/_sysconfigdata_*.py "$lib"
}
