# The extension modules of NumPy and pandas, ready for one static link. `inputs` lists its files.
title="the modules of NumPy and pandas"
needs=(science-tools numpy pandas)
files=(deps/science/{casts,modules}.py)

# The parts of the C++ library that they use.
cxx=(libcxx/src/{functional,hash,memory,new,new_helpers,stdexcept,string,verbose_abort}.cpp
    libcxxabi/src/{abort_message,cxa_{default_handlers,guard,handlers,virtual},private_typeinfo}.cpp
    libcxxabi/src/stdlib_{exception,stdexcept,typeinfo}.cpp)

build() {
    local tools numpy pandas lib python=${ISOLET_PYTHON:-python3}
    tools=$(folder_of science-tools) numpy=$(folder_of numpy) pandas=$(folder_of pandas)
    lib=$tools/zig/ziglang/lib
    "$python" "$root/deps/science/casts.py" {"$numpy","$pandas"}/warnings.txt
    "$python" "$root/deps/science/modules.py" "$out" {"$numpy","$pandas"}/site
    "$tools/bin/science-cc" -I"$tools/python" -c "$out/table.c" -o "$out/table.o"
    printf '%s\n' "${cxx[@]/#/$lib/}" | xargs -d'\n' -P"$jobs" -n1 "$tools/bin/science-c++" -std=c++23 -Os -w -c \
        -DNDEBUG -D_LIBCPP_BUILDING_LIBRARY -D_LIBCXXABI_{BUILDING_LIBRARY,HAS_NO_THREADS} -DLIBCXX_BUILDING_LIBCXXABI \
        -DLIBCXXABI_SILENT_TERMINATE -fno-exceptions -I"$lib/libcxx/src"
    "$tools/zig/bin/wasi-ar" rcs "$out/libc++.a" ./*.o
    printf '"%s"\n' "$out"/*.[oa] >"$out/inputs"
}
