# CPython for the guest: lib/ holds its static libraries, include/ its headers, the internal ones too.
title="CPython for WebAssembly (about four minutes)"
sources=(cpython)
libraries=(zlib bzip2 xz sqlite)
needs=(zig native-python cpython-config "${libraries[@]}")
mapfile -t patches < <(cd "$root" && LC_ALL=C && printf '%s\n' deps/patches/cpython/*.patch)
files=("${patches[@]}" guest/profile/cpython.profdata)

# The sizes of copies are not profiled: the guest's own string functions look at them first thing.
optimize="-DNDEBUG -O2 -mllvm -pgo-instr-memop=false"
inline=(-mllvm -hot-callsite-threshold=250)
across_files="-flto ${inline[*]}"
tune="-Wno-backend-plugin -Xclang -fprofile-instrument-use-path=$root/guest/profile/cpython.profdata"

# Built without the profile, which would take all that it did not train for cold. The guest's link wraps
# functions of the two objects, so they must not be inlined.
plain=(Modules/_decimal/libmpdec/libmpdec.a Modules/expat/libexpat.a Modules/_hacl/libHacl_Hash_SHA2.a
    Python/{bootstrap_hash,lock}.o)

# Optimising across files here keeps that out of the guest's link, which is repeated far more often.
finish() {
    wasi-ar d libpython3.13.a ceval.o
    wasm-ld --relocatable "${inline[@]}" --whole-archive libpython3.13.a -o python.o
    wasi-ar rcs "$out/lib/libpython3.13.a" python.o Python/ceval.o
}

build() {
    local name
    PATH=$(folder_of zig)/bin:$(folder_of native-python)/bin:$PATH
    export SOURCE_DATE_EPOCH=1749655557 # the day of the release; sys.version shows it
    export PYTHONDONTWRITEBYTECODE=1
    unpack cpython
    for name in "${patches[@]}"; do patch -d cpython -p1 <"$root/$name"; done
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
    make --old-file config.status --old-file Makefile.pre -j"$jobs" "${plain[@]}"
    # With all that it calls inlined, the interpreter loop would take many minutes to compile.
    make --old-file config.status --old-file Makefile.pre OPT="$optimize $tune" Python/ceval.o
    make --old-file config.status --old-file Makefile.pre -j"$jobs" OPT="$optimize $tune $across_files" libpython3.13.a

    mkdir "$out"/{include,lib}
    finish
    for name in "${plain[@]}"; do [[ $name == *.o ]] || cp "$name" "$out/lib"; done
    cp -r ../cpython/Include/. pyconfig.h "$out/include"
}
