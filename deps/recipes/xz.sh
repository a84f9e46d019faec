# liblzma for the guest. Its configure script takes longer than its compilation, so the answers stand here.
title="xz for WebAssembly"
sources=(xz)
needs=(zig)

coders=(LZMA1 LZMA2 DELTA X86 POWERPC IA64 ARM ARMTHUMB ARM64 SPARC RISCV)
features=(STDBOOL_H STDINT_H INTTYPES_H ENCODERS DECODERS LZIP_DECODER CHECK_{CRC32,CRC64,SHA256}
    MF_{HC3,HC4,BT2,BT3,BT4} "${coders[@]/#/ENCODER_}" "${coders[@]/#/DECODER_}")

build() {
    PATH=$(folder_of zig)/bin:$PATH
    unpack xz
    cd xz/src/liblzma
    rm ./*/*_{tablegen,small,mt,gen}.c common/{hardware_*,outqueue}.c
    printf '%s\n' */*.c | xargs -P"$jobs" -n16 wasi-cc -O2 -c -DNDEBUG "${features[@]/#/-DHAVE_}" \
        -DTUKLIB_FAST_UNALIGNED_ACCESS -I../common -I{api,check,common,delta,lz,lzma,rangecoder,simple}
    mkdir "$out"/{include,lib}
    wasi-ar rcs "$out/lib/liblzma.a" ./*.o
    cp -r api/lzma api/lzma.h "$out/include"
}
