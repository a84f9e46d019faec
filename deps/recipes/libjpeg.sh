# libjpeg-turbo, for Pillow. CMake writes its configuration.
source "$root/deps/analysis/build.sh"
title="libjpeg-turbo for WebAssembly"
sources=(libjpeg)

build() {
    use_analysis_tools
    unpack libjpeg
    cmake -G Ninja -S libjpeg -B objects -DCMAKE_SYSTEM_{NAME=Generic,PROCESSOR=wasm32} -DCMAKE_C_COMPILER=analysis-cc \
        -DCMAKE_{AR,RANLIB}=/bin/true -DCMAKE_BUILD_TYPE=Release -D{ENABLE_SHARED,WITH_SIMD,WITH_TURBOJPEG}=OFF -DBUILD=isolet
    ninja -C objects -j"$jobs" jpeg-static
    archive jpeg objects/CMakeFiles/{jpeg-static,simd}.dir/*.obj
    install -D -t "$out/include" objects/jconfig.h libjpeg/{jerror,jmorecfg,jpeglib}.h
    install -D -t "$out/licenses" libjpeg/{LICENSE.md,README.ijg}
}
