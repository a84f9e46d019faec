# CPython that counts what it executes, for `make profile`.
source "$root/deps/recipes/cpython.sh"
title="CPython that counts (about three minutes)"
files=("${patches[@]}" deps/recipes/cpython.sh)
across_files=
tune="-Xclang -fprofile-instrument=llvm -mllvm -enable-name-compression=false"

finish() {
    cp libpython3.13.a "$out/lib"
}
