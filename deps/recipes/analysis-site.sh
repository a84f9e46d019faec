# site/ holds the Python files of the analysis image's native packages, compiled.
# The patches in deps/analysis/patches/python/ are applied here, so that they need no compiler.
source "$root/deps/analysis/packages.sh"
source "$root/deps/analysis/site.sh"
title="the Python files of the analysis image's native packages"
needs=(native-python "${packages[@]}")
mapfile -t patches < <(cd "$root" && LC_ALL=C && printf '%s\n' deps/analysis/patches/python/*.patch)
files=(deps/analysis/{packages,site}.sh "${patches[@]}")

build() {
    local path
    mkdir "$out/site"
    cd "$out/site"
    parts_of_packages site | while read -r path; do cp -r "$path/." .; done
    parts_of_packages licenses | while read -r path; do
        mkdir -p _isolet_analysis/licenses
        cp -r "$path" "_isolet_analysis/licenses/$(basename "${path%-*}")"
    done
    for path in "${patches[@]}"; do patch -p1 --no-backup-if-mismatch <"$root/$path"; done
    compile_site
}
