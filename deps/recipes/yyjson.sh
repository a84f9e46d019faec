# yyjson's two source files, which the library, the SDK and the guest each compile.
title="yyjson"
sources=(yyjson)

build() {
    unpack yyjson
    cp yyjson/src/yyjson.[ch] yyjson/LICENSE "$out"
}
