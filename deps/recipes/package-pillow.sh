# Pillow, with PNG, JPEG, fonts and the formats that need no library.
source "$root/deps/analysis/build.sh"
title="Pillow for WebAssembly"
sources=(pillow)
needs+=(freetype libjpeg raqm zlib)
files+=(deps/analysis/patches/pillow/{no-mmap,signatures}.patch)

build() {
    local name src=pillow/src flags=()
    use_analysis_tools
    unpack_patched pillow
    install_python pillow src/PIL
    for name in freetype libjpeg raqm zlib; do flags+=(-I"$(folder_of $name)/include"); done
    flags+=(-O2 -I$src/libImaging -DHAVE_{LIBJPEG,LIBZ,RAQM,RAQM_SYSTEM}
        -DPILLOW_VERSION="\"$(grep -m1 -oP '^Version: \K.*' pillow/PKG-INFO)\"")
    compile modules $src/_imaging{,ft,math,morph}.c "${flags[@]}"
    compile core $src/{decode,display,encode,map,outline,path}.c "${flags[@]}"
    compile library $src/libImaging/*.c "${flags[@]}"
    extension PIL._imaging modules/_imaging.o core/*.o library/*.o
    for name in ft math morph; do extension PIL._imaging$name modules/_imaging$name.o library/Mode.o; done
}
