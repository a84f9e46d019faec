# CPython for the guest: lib/ holds its static libraries, include/ its headers, the internal ones too.
title="CPython for WebAssembly (about two minutes)"
sources=(cpython)
libraries=(zlib bzip2 xz sqlite)
needs=(zig native-python cpython-config "${libraries[@]}")
mapfile -t files < <(cd "$root" && printf '%s\n' deps/patches/cpython/*.patch)

archives=(libpython3.13.a Modules/_decimal/libmpdec/libmpdec.a Modules/expat/libexpat.a
    Modules/_hacl/libHacl_Hash_SHA2.a)

build() {
    local name
    PATH=$(folder_of zig)/bin:$(folder_of native-python)/bin:$PATH
    export SOURCE_DATE_EPOCH=1749655557 # the day of the release; sys.version shows it
    export PYTHONDONTWRITEBYTECODE=1
    unpack cpython
    for name in "${files[@]}"; do patch -d cpython -p1 <"$root/$name"; done
    cp -r "$(folder_of cpython-config)/build" .
    cd build
    for name in "${libraries[@]}"; do cp -r "$(folder_of "$name")/include/." .; done
    cat >Modules/Setup.local <<END
*static*
binascii binascii.c -DUSE_ZLIB_CRC32
zlib zlibmodule.c -DHAVE_ZLIB_COPY
_bz2 _bz2module.c
_lzma _lzmamodule.c
_sqlite3 $(cd ../cpython/Modules && echo _sqlite/*.c) -DPY_SQLITE_HAVE_SERIALIZE
END
    make --old-file config.status --old-file Makefile.pre Makefile
    make --old-file config.status --old-file Makefile.pre -j"$jobs" "${archives[@]}"

    mkdir "$out"/{include,lib}
    cp "${archives[@]}" "$out/lib"
    cp -r ../cpython/Include/. pyconfig.h "$out/include"
}
