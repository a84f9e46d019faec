# matplotlib, with Agg and Qhull. Its own build would download five libraries, and compile a backend for Tk.
source "$root/deps/analysis/build.sh"
title="matplotlib for WebAssembly (about two minutes)"
sources=(matplotlib qhull)
needs+=(freetype raqm)
files+=(deps/analysis/patches/matplotlib/{fonts-in-memory,no-devnull}.patch)

build() {
    local src=matplotlib/src agg=matplotlib/extern/agg24-svn version
    use_analysis_tools
    unpack_patched matplotlib
    unpack qhull
    rm -r matplotlib/lib/{matplotlib,mpl_toolkits/*}/tests
    install_python matplotlib lib/{matplotlib,mpl_toolkits,pylab.py}
    version=$(grep -m1 -oP '^Version: \K.*' matplotlib/PKG-INFO)
    echo "version = \"$version\"" >"$out/site/matplotlib/_version.py"
    install -D qhull/COPYING.txt "$out/licenses/LICENSE.qhull"
    cp $agg/src/copying "$out/licenses/LICENSE.agg"

    local flags=(-std=c++17 -fvisibility=hidden -I$agg/include -Iqhull/src -I"$(folder_of freetype)/include"
        -I"$(folder_of raqm)/include" -DFREETYPE_BUILD_TYPE='"system"' -DMPL_DEVNULL=/dev/null
        -DMPL_FIX_AGG_{IMAGE_FILTER_LUT_BUGS,INTERPOLATION_ENDPOINT_BUG})
    compile objects $src/{ft2font{,_wrapper},_qhull_wrapper,_c_internal_utils,tri/_tri{,_wrapper}}.cpp \
        $src/{_path_wrapper,_backend_agg{,_wrapper},_image_wrapper,py_converters}.cpp "${flags[@]}"
    compile agg $agg/src/agg_{bezier_arc,curves,image_filters,trans_affine,vcgen_{contour,dash,stroke}}.cpp \
        $agg/src/agg_vpgen_segmentator.cpp "${flags[@]}" -O2
    compile hull qhull/src/libqhull_r/{geom,geom2,global,io,libqhull,mem,merge,poly,poly2,qset,random,stat}_r.c \
        qhull/src/libqhull_r/user{,mem,printf}_r.c -D_WASI_EMULATED_PROCESS_CLOCKS
    archive agg agg/*.o

    extension matplotlib._c_internal_utils objects/_c_internal_utils.o
    extension matplotlib._image objects/{_image_wrapper,py_converters}.o
    extension matplotlib._path objects/_path_wrapper.o
    extension matplotlib._qhull objects/_qhull_wrapper.o hull/*.o
    extension matplotlib._tri objects/_tri*.o
    extension matplotlib.backends._backend_agg objects/_backend_agg*.o
    extension matplotlib.ft2font objects/ft2font*.o
}
