# site/ is the science image's site-packages, compiled. tests/ holds the packages' own tests, to lay over it.
title="the Python files of NumPy and pandas"
sources=(dateutil)
needs=(native-python numpy pandas)
mapfile -t files < <(cd "$root" && LC_ALL=C && printf '%s\n' deps/patches/*/python/*.patch)

# So that importlib.metadata knows of it.
describe() {
    local version
    version=$(grep -oP "^$1 .* index:$1-\K[0-9.]+(?=\.tar)" "$root/deps/sources.txt")
    mkdir "$1-$version.dist-info"
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' "$1" "$version" >"$1-$version.dist-info/METADATA"
}

build() {
    local name
    mkdir "$out"/{site,tests}
    unpack_wheel dateutil "$out/site"
    cd "$out/site"
    for name in numpy pandas; do
        cp -r "$(folder_of $name)/site/$name" .
        describe $name
    done
    for name in "${files[@]}"; do patch -p1 --no-backup-if-mismatch <"$root/$name"; done
    rm -r numpy/{f2py/tests,_pyinstaller,_core/{include,lib},random/{_examples,lib}}
    find . -regextype egrep -regex '.*\.(so|pyi|pxd|pyx)' -delete
    find numpy pandas \( -name tests -o -name conftest.py \) -prune \
        -exec cp -r --parents {} ../tests \; -exec rm -r {} \;
    find . -name '*.py' -print0 | PYTHONHASHSEED=0 xargs -0 -P"$jobs" -n100 \
        "$(folder_of native-python)/bin/python3.13" -B -m compileall -q --invalidation-mode unchecked-hash \
        -s . -p /usr/local/lib/python3.13/site-packages
}
