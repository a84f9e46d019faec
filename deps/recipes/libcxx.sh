# The C++ library with exceptions, and longjmp, from the sources in Zig's wheel.
source "$root/deps/analysis/build.sh"
title="the C++ library for WebAssembly"
files+=(guest/analysis/longjmp.c)

build() {
    use_analysis_tools
    local lib=$tools/science/zig/ziglang/lib
    compile objects "$lib/libunwind/src/Unwind-wasm.c" "$root/guest/analysis/longjmp.c" \
        -w -D_LIBUNWIND_HIDE_SYMBOLS -I"$lib/libunwind/include"
    compile objects \
        "$lib"/libcxxabi/src/{abort_message,fallback_malloc,private_typeinfo,stdlib_{exception,stdexcept,typeinfo}}.cpp \
        "$lib"/libcxxabi/src/cxa_{aux_runtime,default_handlers,demangle,exception,exception_storage}.cpp \
        "$lib"/libcxxabi/src/cxa_{guard,handlers,personality,virtual}.cpp \
        "$lib"/libcxx/src/{algorithm,call_once,chrono,condition_variable{,_destructor},error_category,exception}.cpp \
        "$lib"/libcxx/src/{functional,future,hash,ios,ios.instantiations,iostream,locale,memory,mutex{,_destructor}}.cpp \
        "$lib"/libcxx/src/{new,new_helpers,optional,stdexcept,string,system_error,thread,typeinfo,variant}.cpp \
        "$lib"/libcxx/src/{any,fstream,random,regex,shared_mutex,valarray,vector,verbose_abort}.cpp \
        -std=c++23 -w -D_LIBCPP_BUILDING_LIBRARY -D_LIBCXXABI_{BUILDING_LIBRARY,HAS_NO_THREADS} \
        -DLIBCXX_BUILDING_LIBCXXABI -DLIBCXXABI_SILENT_TERMINATE -I"$lib"/{libcxx/src,libunwind/include}
    archive c++ objects/*.o
}
