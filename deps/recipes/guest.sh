# guest.wasm: CPython and guest/*.c, linked as a reactor.
title="the Python guest"
libraries=(cpython zlib bzip2 xz sqlite)
needs=(zig yyjson "${libraries[@]}")
mapfile -t files < <(cd "$root" && LC_ALL=C && printf '%s\n' guest/*.[ch] codec/*.[ch] guest/profile/branches.txt)

mib=$((1 << 20))
link=()

build() {
    local name python yyjson archives=()
    PATH=$(folder_of zig)/bin:$PATH
    python=$(folder_of "${libraries[0]}") yyjson=$(folder_of yyjson)
    for name in "${libraries[@]}"; do archives+=("$(folder_of "$name")"/lib/*.a); done
    local flags=(-std=c11 -O2 -DNDEBUG -DYYJSON_DISABLE_UTILS -Wall -Wextra -Werror -ffile-prefix-map="$root"=.
        -I"$root" -I"$root/codec" -isystem "$yyjson" -isystem "$python/include" -isystem "$python/include/internal"
        -isystem "$(folder_of sqlite)/include")

    wasi-cc "${flags[@]}" -w -c "$yyjson/yyjson.c" &
    wasi-cc "${flags[@]}" -mbulk-memory-opt -fno-builtin -c "$root/guest/strings.c"
    for name in "${files[@]}"; do
        [[ $name != *.c || $name == guest/strings.c ]] || wasi-cc "${flags[@]}" -c "$root/$name" -o "${name//\//-}.o"
    done
    wait $!

    local wrapped
    wrapped=$(grep -ohP '^WRAPPED\(\K\w+' "$root/guest/descriptors.c" | sed 's/^/-Wl,--wrap=__wasi_/')
    # Our strlen wins over libc's, which shares its object file with functions that we need.
    # With the stack first, an overflow traps instead of overwriting data.
    wasi-cc -mexec-model=reactor -s ./*.o "${archives[@]}" "${link[@]}" -o "$out/guest.wasm" \
        -Wl,--allow-multiple-definition,--wrap=_PyOS_URandomNonblock,--wrap=_PyMutex_LockTimed \
        -Wl,--wrap=sbrk,--wrap=clock_nanosleep,--wrap=__wasilibc_nocwd_openat_nomode,--wrap=__wasilibc_find_relpath_alloc $wrapped \
        -Wl,--stack-first,-z,stack-size=$((16 * mib)),--initial-memory=$((48 * mib)),--max-memory=$((2048 * mib))
}
