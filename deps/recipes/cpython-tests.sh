# test/ is CPython's Lib/test. Its helpers are compiled, since every module imports them.
title="CPython's test suite"
sources=(cpython)
needs=(native-python)

build() {
    unpack cpython
    mv cpython/Lib/test "$out"
    "$(folder_of native-python)/bin/python3.13" -B -m compileall -q --invalidation-mode unchecked-hash \
        -s "$out" -p /workspace/lib "$out/test/support"
}
