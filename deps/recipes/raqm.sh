# Raqm, which lays out text for matplotlib and Pillow, with HarfBuzz to shape it and SheenBidi to order it.
# Pillow's source has a newer Raqm than Debian 13.
source "$root/deps/analysis/build.sh"
title="Raqm and HarfBuzz for WebAssembly"
sources=(harfbuzz pillow sheenbidi)
needs+=(freetype)

build() {
    local name raqm=pillow/src/thirdparty/raqm
    use_analysis_tools
    for name in "${sources[@]}"; do unpack "$name"; done
    local include=(-I"$(folder_of freetype)/include" -Iharfbuzz/src -Isheenbidi/{Headers,Source})
    compile objects sheenbidi/Source/SheenBidi.c $raqm/raqm.c "${include[@]}" \
        -DSB_CONFIG_UNITY -DRAQM_SHEENBIDI{,_GT_2_9}
    compile objects harfbuzz/src/harfbuzz.cc "${include[@]}" -fno-exceptions -DHAVE_FREETYPE \
        -DHB_NO_{BUFFER_SERIALIZE,BUFFER_VERIFY,MMAP,MT,PRAGMA_GCC_DIAGNOSTIC_ERROR}
    archive raqm objects/*.o
    install -D -t "$out/include" $raqm/raqm*.h harfbuzz/src/*.h
    install -D $raqm/COPYING "$out/licenses/LICENSE.raqm"
    cp harfbuzz/COPYING "$out/licenses/LICENSE.harfbuzz"
    cp sheenbidi/LICENSE "$out/licenses/LICENSE.sheenbidi"
}
