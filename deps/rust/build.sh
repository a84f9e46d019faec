# What the recipes of the analysis image's packages in Rust share.
source "$root/deps/analysis/build.sh"
needs+=(rust)
files+=(deps/rust/{build.sh,pyo3.txt})
crates=${CARGO_HOME:-$HOME/.cargo}/registry/src

use_rust() {
    local rust
    use_analysis_tools
    rust=$(folder_of rust)
    export PATH=$rust/bin:$PATH PYO3_CONFIG_FILE=$root/deps/rust/pyo3.txt CC_wasm32_wasip1=analysis-cc AR_wasm32_wasip1=wasi-ar
    export CARGO_PROFILE_RELEASE_{OPT_LEVEL=s,LTO=off,CODEGEN_UNITS=1} CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
    RUSTFLAGS="$(<"$rust/flags") --remap-path-prefix=$crates=crates"
    export RUSTFLAGS
}

# Usage: keep_licenses CARGO_ARGUMENT...   Those of each crate that goes into the guest.
keep_licenses() {
    local name version
    cargo tree "$@" --edges normal,no-proc-macro --prefix none | sort -u | while read -r name version _; do
        { compgen -G "$crates/*/$name-${version#v}/*" || true; } | { grep -iE '/(licen[cs]e|notice|copying)[^/]*$' || true; } |
            xargs --no-run-if-empty --delimiter '\n' install -D -m644 -t "$out/licenses/$name"
    done
}

# Usage: rust_extensions FOLDER MODULE...
# Builds the workspace in FOLDER, where the last part of each MODULE names a library. The crates that these use go
# into an archive, so that the guest has one copy of each.
rust_extensions() {
    local module own project=(--locked --workspace --manifest-path "$1/Cargo.toml" --target wasm32-wasip1)
    find "$1" -name Cargo.toml -exec sed -i 's/^crate-type = .*cdylib.*/crate-type = ["staticlib"]/' {} +
    cargo build "${project[@]}" --release --lib
    mkdir objects
    for module in "${@:2}"; do
        wasi-ar x --output objects "$CARGO_TARGET_DIR/wasm32-wasip1/release/lib${module##*.}.a"
        own=(objects/"${module##*.}"[.-]*-cgu.*.o)
        extension "$module" "${own[@]}"
        rm "${own[@]}"
    done
    # Its weak copies of memcpy, exp and the like would displace the C library's in the whole guest.
    rm objects/compiler_builtins-*
    archive "$1" objects/*.o
    keep_licenses "${project[@]}"
}
