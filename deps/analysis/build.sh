# What the recipes of the analysis image share.
#
# Each deps/recipes/package-NAME.sh is a package of that image. It leaves site/, its part of site-packages, where
# each extension module is one relocatable object. The archives in its lib/, and in those of its `needs`,
# go into the guest once, however many modules use them.
needs=(analysis-tools)
files=(deps/analysis/build.sh)

use_analysis_tools() {
    tools=$(folder_of analysis-tools)
    PATH=$tools/bin:$tools/science/zig/bin:$PATH
    touch "$out/warnings.txt"
}

# Usage: unpack_patched NAME. The recipe must list the patches in `files`.
unpack_patched() {
    local name
    unpack "$1"
    for name in "${files[@]}"; do
        [[ $name != deps/analysis/patches/$1/*.patch ]] || patch -d "$1" -p1 <"$root/$name"
    done
}

# Keeps each warning of a cast for deps/science/casts.py, with the source from there on.
compile_one() {
    local compiler=analysis-c++ log=$2.log status=0 file line rest
    [[ $1 != *.c ]] || compiler=analysis-cc
    "$compiler" "${@:3}" -c "$1" -o "$2" 2>"$log" || status=$?
    cat "$log"
    sed -n '/\[-Wcast-function-type/p' "$log" | while IFS=: read -r file line rest; do
        printf '%s\t%s\n' "$file:$line:$rest" "$(sed -n "$line,+2p" "$file" | tr -d '\n\t')"
    done >>"$out/warnings.txt"
    return "$status"
}

# Usage: compile FOLDER SOURCE... FLAG...   Leaves FOLDER/NAME.o for each source NAME.c or NAME.cpp.
compile() {
    local word name units=() flags=() running=()
    for word in "${@:2}"; do
        if [[ $word == -* ]]; then flags+=("$word"); else units+=("$word"); fi
    done
    mkdir -p "$1"
    for word in "${units[@]}"; do
        if ((${#running[@]} == jobs)); then
            wait "${running[0]}"
            running=("${running[@]:1}")
        fi
        name=${word##*/}
        compile_one "$word" "$1/${name%.*}.o" -Os -I"$tools/science/python" "${flags[@]}" &
        running+=($!)
    done
    for name in "${running[@]}"; do wait "$name"; done
}

# Usage: archive NAME OBJECT...
archive() {
    mkdir -p "$out/lib"
    wasi-ar rcs "$out/lib/lib$1.a" "${@:2}"
}

# Usage: install_python NAME PATH...   Installs those parts of the unpacked source NAME, its metadata and its licences.
install_python() {
    local about
    about=$out/site/$1-$(grep -m1 -oP '^Version: \K.*' "$1/PKG-INFO").dist-info
    mkdir -p "$about/licenses"
    cp "$1/PKG-INFO" "$about/METADATA"
    cp -r "$1"/LICENSE* "$about/licenses"
    (cd "$1" && cp -r "${@:2}" "$out/site")
}

# Usage: extension MODULE OBJECT...
extension() { wasm-ld --relocatable -o "$out/site/${1//.//}.so" "${@:2}"; }
