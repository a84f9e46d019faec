# SQLite for the guest. Making its amalgamation needs tclsh.
title="SQLite for WebAssembly (about a minute)"
sources=(sqlite)
needs=(zig)

options=(THREADSAFE=0 OMIT_LOAD_EXTENSION OMIT_WAL TEMP_STORE=3 DEFAULT_MEMSTATUS=0
    ENABLE_FTS5 ENABLE_MATH_FUNCTIONS ENABLE_RTREE)

build() {
    PATH=$(folder_of zig)/bin:$PATH
    unpack sqlite
    mkdir amalgamation
    cd amalgamation
    make -f ../sqlite/Makefile.linux-gcc BCC=cc OPTS= sqlite3.c
    wasi-cc -O2 -c "${options[@]/#/-DSQLITE_}" -DLONGDOUBLE_TYPE=double -DHAVE_USLEEP -DHAVE_LOCALTIME_R sqlite3.c
    mkdir "$out"/{include,lib}
    wasi-ar rcs "$out/lib/libsqlite3.a" sqlite3.o
    cp sqlite3.h "$out/include"
}
