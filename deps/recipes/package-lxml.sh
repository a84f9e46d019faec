# lxml. Its source holds the C that Cython wrote. The modules that are also Python stay Python.
source "$root/deps/analysis/build.sh"
title="lxml for WebAssembly (about a minute)"
sources=(lxml)
needs+=(libxml)

build() {
    use_analysis_tools
    unpack lxml
    install_python lxml src/lxml
    rm -r "$out"/site/lxml/{tests,html/tests,*.h,*.pxi,includes/*.h}
    compile objects lxml/src/lxml/{etree,objectify}.c -Ilxml/src/lxml{,/includes} \
        -I"$(folder_of libxml)"/include{,/libxml2} -DCYTHON_CLINE_IN_TRACEBACK=0
    extension lxml.etree objects/etree.o
    extension lxml.objectify objects/objectify.o
}
