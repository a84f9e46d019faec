# statsmodels.
source "$root/deps/analysis/meson.sh"
title="statsmodels for WebAssembly (about five minutes)"
sources=(statsmodels)
needs+=(package-scipy)

# Its build would ask Git for the version, and the host's NumPy for the headers.
prepare() {
    declarations_of "$(folder_of package-scipy)"
    sed -i "s/version: .*git_version.*/version: '$(grep -m1 -oP '^Version: \K.*' statsmodels/PKG-INFO)',/" statsmodels/meson.build
    sed -i "s|np.get_include()|'$PWD/found/numpy/_core/include'|" statsmodels/statsmodels/meson.build
}

build() { meson_package statsmodels statsmodels -Doptimization=s; }
