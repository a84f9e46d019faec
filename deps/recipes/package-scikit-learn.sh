# scikit-learn, without OpenMP.
source "$root/deps/analysis/meson.sh"
title="scikit-learn for WebAssembly (about ten minutes)"
sources=(scikit_learn)
needs+=(package-scipy)
files+=(deps/analysis/patches/scikit_learn/{default-int64,own-generator,wide-counts}.patch)

prepare() { declarations_of "$(folder_of package-scipy)"; }

build() { meson_package scikit_learn sklearn; }
