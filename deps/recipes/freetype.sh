# FreeType, which draws glyphs for matplotlib and Pillow.
source "$root/deps/analysis/build.sh"
title="FreeType for WebAssembly"
sources=(freetype)
needs+=(zlib)

build() {
    use_analysis_tools
    unpack freetype
    # Only the drivers of TrueType, OpenType and Type 1 fonts.
    sed -i -E '/t1cid|pfr|t42|winfnt|pcf|bdf|sdf|svg/d' freetype/include/freetype/config/ftmodule.h
    compile objects freetype/src/base/ft{base,bbox,bitmap,debug,glyph,init,mm,stroke,synth,system,type1}.c \
        freetype/src/{autofit/autofit,cff/cff,gzip/ftgzip,psaux/psaux,pshinter/pshinter,psnames/psnames}.c \
        freetype/src/{raster/raster,sfnt/sfnt,smooth/smooth,truetype/truetype,type1/type1}.c \
        -O2 -DFT2_BUILD_LIBRARY -DFT_CONFIG_OPTION_SYSTEM_ZLIB -Ifreetype/include -I"$(folder_of zlib)/include"
    archive freetype objects/*.o
    cp -r freetype/include "$out"
    install -D -t "$out/licenses" freetype/{LICENSE.TXT,docs/FTL.TXT}
}
