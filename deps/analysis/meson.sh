# What the recipes of the packages that meson builds share. Each also leaves tests/, to lay over site/.
source "$root/deps/analysis/build.sh"
needs+=(numpy)
files+=(deps/analysis/{meson.sh,patches/cython/narrow-indices.patch} deps/requirements-analysis-build.txt
    guest/analysis/allocation.c)
resumes=yes

# Usage: describe NAME VERSION   Lets meson find a library whose headers and archive are given in other ways.
describe() { printf 'Name: %s\nDescription: %s\nVersion: %s\n' "$1" "$1" "$2" >"found/$1.pc"; }

# Cython looks for declarations along Python's path. Python passes over a folder that has no __init__.py.
declarations_of() { (cd "$1/site" && find . -name '*.pxd' -exec cp --parents -t "$OLDPWD/found" {} +); }

set_up_build() {
    mkdir -p found/numpy/{_core,f2py}
    cp -r "$venv"/lib/*/site-packages/Cython found
    patch -d found/Cython -p1 <"$root/deps/analysis/patches/cython/narrow-indices.patch"
    declarations_of "$(folder_of numpy)"
    cp -r "$(folder_of numpy)/site/numpy/_core/include" found/numpy/_core
    cp -r "$venv"/lib/*/site-packages/numpy/f2py/src found/numpy/f2py
    describe numpy "$(f2py -v)"
    sed -E -e "s/'science-(cc|c\+\+)'/'analysis-\1'/; s|@DIRNAME@|$tools/science|" \
        -e "/^\[binaries\]/a pkg-config = 'pkg-config'" \
        -e "/^\[properties\]/a numpy-include-dir = '$PWD/found/numpy/_core/include'" "$tools/science/cross.ini" >cross.ini
}

# Usage: meson_package SOURCE PACKAGE OPTION...
# The recipe's function `prepare` runs once SOURCE is unpacked. A build that was stopped goes on where it was.
meson_package() {
    local venv file line rest
    use_analysis_tools
    venv=$("$root/deps/venv" analysis-build)
    PATH=$venv/bin:$PATH
    export PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0 PYTHONPATH=$PWD/found PKG_CONFIG_LIBDIR=$PWD/found
    if [[ ! -e $1/build/build.ninja ]]; then
        rm -rf "$1" found
        unpack_patched "$1"
        set_up_build
        prepare
        meson setup "$1/build" "$1" --cross-file cross.ini --wrap-mode nodownload --prefix / \
            -Dpython.build_config="$tools/science/build-details.json" -Dpython.{pure,plat}libdir=/site \
            -Dbuildtype=release -Db_ndebug=true "${@:3}"
    fi
    ninja -C "$1/build" -j"$jobs" -k0 | tee -a ninja.log
    meson install -C "$1/build" --no-rebuild --quiet --destdir "$out"
    analysis-cc -O2 -fno-builtin -c "$root/guest/analysis/allocation.c"
    # SuperLU asks for much, and then for less if that is refused.
    find "$out/site" -name '*.so' ! -name _superlu.so -print0 |
        xargs -0 -P"$jobs" -I{} wasm-ld --relocatable --strip-all {} allocation.o -o {}
    sed -n '/\[-Wcast-function-type/p' ninja.log | sort -u | while IFS=: read -r file line rest; do
        printf '%s\t%s\n' "${file#../}:$line:$rest" "$(cd "$1/build" && sed -n "$line,+2p" "$file" | tr -d '\n\t')"
    done >"$out/warnings.txt"

    local about
    about=$out/site/$1-$(grep -m1 -oP '^Version: \K.*' "$1/PKG-INFO").dist-info
    install -D -m644 "$1/PKG-INFO" "$about/METADATA"
    find "$1" -maxdepth 1 \( -name 'LICENSE*' -o -name COPYING \) -exec install -D -m644 -t "$about/licenses" {} +
    mkdir "$out/tests"
    cd "$out/site"
    find "$2" \( -name tests -o -name conftest.py \) -prune -exec cp -r --parents {} ../tests \; -exec rm -r {} \;
}
