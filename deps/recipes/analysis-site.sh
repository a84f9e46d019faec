# site/ holds the Python files of the analysis image's native packages, compiled.
source "$root/deps/analysis/packages.sh"
source "$root/deps/analysis/site.sh"
title="the Python files of the analysis image's native packages"
needs=(native-python "${packages[@]}")
files=(deps/analysis/{packages,site}.sh)

build() {
    local path
    mkdir "$out/site"
    cd "$out/site"
    parts_of_packages site | while read -r path; do cp -r "$path/." .; done
    parts_of_packages licenses | while read -r path; do
        mkdir -p _isolet_analysis/licenses
        cp -r "$path" "_isolet_analysis/licenses/$(basename "${path%-*}")"
    done
    compile_site
}
