# libxml2 and libxslt, for lxml.
source "$root/deps/analysis/build.sh"
title="libxml2 and libxslt for WebAssembly"
sources=(libxml2 libxslt)
files+=(guest/analysis/iconv.c)

# Usage: cmake_install NAME OPTION...
cmake_install() {
    unpack "$1"
    cmake -G Ninja -S "$1" -B "$1/objects" -DCMAKE_SYSTEM_{NAME=Generic,PROCESSOR=wasm32} -DBUILD_SHARED_LIBS=OFF \
        -DCMAKE_C_COMPILER=analysis-cc -DCMAKE_AR="$(type -P wasi-ar)" -DCMAKE_RANLIB="$(type -P wasi-ranlib)" \
        -DCMAKE_BUILD_TYPE=MinSizeRel -DCMAKE_{INSTALL_PREFIX,PREFIX_PATH}="$out" -DCMAKE_INSTALL_LIBDIR=lib "${@:2}"
    ninja -C "$1/objects" -j"$jobs" install
    install -D "$1/Copyright" "$out/licenses/LICENSE.$1"
}

build() {
    use_analysis_tools
    cmake_install libxml2 -DLIBXML2_WITH_{DEBUG,DOCB,FTP,HTTP,LZMA,MODULES,PROGRAMS,PYTHON,TESTS,THREADS,ZLIB}=OFF \
        -DIconv_IS_BUILT_IN=ON -DCMAKE_C_FLAGS=-Diconv=utf8_iconv
    compile objects "$root/guest/analysis/iconv.c"
    wasi-ar rs "$out/lib/libxml2.a" objects/iconv.o
    cmake_install libxslt -DLIBXSLT_WITH_{CRYPTO,DEBUGGER,MODULES,PYTHON,TESTS,THREADS,XSLT_DEBUG}=OFF \
        -DIconv_IS_BUILT_IN=ON
    rm -r "$out"/{bin,share}
}
