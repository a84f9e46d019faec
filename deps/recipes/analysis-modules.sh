# The extension modules of the analysis image, ready for one static link. `inputs` lists its files.
title="the modules of the analysis image"
source "$root/deps/analysis/packages.sh"
needs=(analysis-tools libcxx science-modules "${packages[@]}")
files=(deps/science/{casts,modules}.py deps/analysis/{constructors.py,packages.sh})

build() {
    local name tools sites=() warnings=() python=${ISOLET_PYTHON:-python3}
    tools=$(folder_of analysis-tools)
    for name in "${packages[@]}"; do sites+=("$(folder_of "$name")/site"); done
    mapfile -t warnings < <(parts_of_packages warnings.txt)
    "$python" "$root/deps/science/casts.py" "${warnings[@]}"
    "$python" "$root/deps/science/modules.py" "$out" "${sites[@]}"
    PYTHONPATH=$root/deps/science "$python" -B "$root/deps/analysis/constructors.py" "$out"
    "$tools/bin/analysis-cc" -I"$tools/science/python" -c "$out/table.c" -o "$out/table.o"
    # Of an inline function that both have, the linker keeps the first, and NumPy's copy cannot unwind.
    {
        printf '%s\n' "$out"/*.o "$(folder_of science-modules)"/*.o "$(folder_of libcxx)/lib/libc++.a"
        parts_of_packages 'lib/*.a'
    } | sed 's/.*/"&"/' >"$out/inputs"
}
