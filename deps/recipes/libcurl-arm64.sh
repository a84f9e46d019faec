# libcurl, cross-compiled.
source "$root/deps/recipes/libcurl.sh"
title="libcurl for arm64"
needs=(sysroot-arm64)
files=(deps/recipes/libcurl.sh cmake/arm64.cmake)
eval "native_$(declare -f build)"

build() {
    CMAKE_TOOLCHAIN_FILE=$root/cmake/arm64.cmake native_build
}
