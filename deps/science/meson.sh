# What the recipes of NumPy and pandas share. Each leaves site/, the package as meson installs it, and
# warnings.txt. Patches in deps/patches/NAME/python/ are applied later, so that they need no compiler.

use_science_tools() {
    PATH=$(folder_of science-tools)/bin:$("$root/deps/venv" science-build)/bin:$PATH
    export PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0
}

unpack_patched() {
    local name
    unpack "$1"
    for name in "$root/deps/patches/$1"/*.patch; do patch -d "$1" -p1 <"$name"; done
}

# Usage: meson_build PACKAGE OPTION...
meson_build() {
    local tools
    tools=$(folder_of science-tools)
    "${meson[@]}" setup "$1/build" "$1" --cross-file "$tools/cross.ini" --wrap-mode nodownload --prefix / \
        -Dpython.build_config="$tools/build-details.json" -Dpython.{pure,plat}libdir=/site \
        -Dbuildtype=release -Db_ndebug=true "${@:2}"
    ninja -C "$1/build" -j"$jobs" | tee ninja.log
    "${meson[@]}" install -C "$1/build" --no-rebuild --quiet --destdir "$out"
    # Each warning of a cast, and after a tab the source from there on, which shows a method's flags.
    sed -n '/\[-Wcast-function-type/p' ninja.log | sort -u | while IFS=: read -r file line rest; do
        printf '%s\t%s\n' "${file#../}:$line:$rest" "$(cd "$1/build" && sed -n "$line,+2p" "$file" | tr -d '\n\t')"
    done >"$out/warnings.txt"
}
