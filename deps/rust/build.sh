# What the recipes of the analysis image's packages in Rust share.
source "$root/deps/analysis/build.sh"
needs+=(rust)
files+=(deps/rust/build.sh)
crates=${CARGO_HOME:-$HOME/.cargo}/registry/src

use_rust() {
    local rust
    use_analysis_tools
    rust=$(folder_of rust)
    printf '%s\n' implementation=CPython version=3.13 shared=false pointer_width=32 \
        suppress_build_script_link_lines=true >pyo3.txt
    export PATH=$rust/bin:$PATH PYO3_CONFIG_FILE=$PWD/pyo3.txt CC_wasm32_wasip1=analysis-cc AR_wasm32_wasip1=wasi-ar
    export CARGO_PROFILE_RELEASE_{OPT_LEVEL=s,LTO=off,CODEGEN_UNITS=1} CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
    RUSTFLAGS="$(<"$rust/flags") --remap-path-prefix=$crates=crates"
    export RUSTFLAGS
}

# Usage: keep_licenses CARGO_ARGUMENT...   Those of each crate that goes into the guest.
keep_licenses() {
    local name version
    cargo tree "$@" --edges normal,no-proc-macro --prefix none | while read -r name version _; do
        { compgen -G "$crates/*/$name-${version#v}/*" || true; } | { grep -iE '/(licen[cs]e|notice|copying)[^/]*$' || true; } |
            xargs --no-run-if-empty --delimiter '\n' install -D -m644 -t "$out/licenses/$name"
    done
}

# Usage: rust_extension MODULE FOLDER   Builds the crate in FOLDER, whose library has the last part of MODULE as its name.
rust_extension() {
    local project=(--locked --manifest-path "$2/Cargo.toml" --target wasm32-wasip1)
    cargo rustc "${project[@]}" --release --lib --crate-type staticlib
    mkdir objects
    wasi-ar x --output objects "$CARGO_TARGET_DIR/wasm32-wasip1/release/lib${1##*.}.a"
    # Its weak copies of memcpy, exp and the like would displace the C library's in the whole guest.
    rm objects/compiler_builtins-*
    extension "$1" objects/*.o
    keep_licenses "${project[@]}"
}
