# arro3, Python's interface to Apache Arrow's libraries for Rust, cut down to what reads and writes Parquet.
# Its two packages are built as one workspace, with the lock file of arro3-io.
source "$root/deps/rust/build.sh"
title="arro3 for WebAssembly (about four minutes)"
sources=(arro3_core arro3_io)
files+=(deps/analysis/patches/arro3_io/exceptions.patch)

keep_only_parquet() {
    local features='["arrow", "flate2-zlib-rs", "lz4", "simdutf8", "snap", "zstd"]'
    sed -i "s/^parquet = .*/parquet = { version = \"59\", default-features = false, features = $features }/" Cargo.toml
    sed -i -E -e '/^arrow-(csv|ipc|json) /d' -e '/^default = /d' arro3-io/Cargo.toml
    sed -i -E '/\b(csv|ipc|json)(;|::)/d' arro3-io/src/lib.rs
}

# The crate arrow-cast is among the largest, and only casts and the printing of values use it.
drop_casts() {
    sed -i '/^arrow-cast /d' {arro3-core,pyo3-arrow}/Cargo.toml
    sed -i -E -e '/^use (arrow_cast|crate::utils::default_repr_options)/d' -e 's/\{default_repr_options, /{/' \
        -e '/^(impl Display for|pub\(crate\) fn default_repr_options)/,/^}/d' -e '/^    fn (cast|__repr__)\(/,/^    }/d' \
        -e '/^    if let Some\(capsule\) = requested_schema/,/^    }/d' \
        -e '/^    let \(array_data, field\) = if/,/^    };/c let array_data = array.to_data();' \
        pyo3-arrow/src/{array,chunked,ffi/to_python/utils,record_batch,scalar/mod,table,utils}.rs
}

# Takes pyo3-file from crates.io and not from Git. Cargo may then drop crates from the lock file, but add none.
settle_lock() {
    sed -i 's/^pyo3-file = .*/pyo3-file = "0.17"/' Cargo.toml
    sed -i '/^name = "pyo3-file"/,/^source/c name = "pyo3-file"\
version = "0.17.0"\
source = "registry+https://github.com/rust-lang/crates.io-index"\
checksum = "8e873dd65f93e8766fa1238a3b45eb6e5b09cf72bed4b6861bf8fe740b00b50d"' Cargo.lock
    cp Cargo.lock pinned.lock
    cargo update --workspace
    if grep ^checksum Cargo.lock | grep -vxFf pinned.lock; then return 1; fi
}

build() {
    local name
    use_rust
    unpack arro3_core
    unpack_patched arro3_io
    for name in "${sources[@]}"; do
        echo "arro3 is by Kyle Barron, under the MIT or the Apache-2.0 licence, at your choice." >"$name/LICENSE"
        install_python "$name" python/arro3
    done
    mv arro3_core/arro3-core arro3_io
    (
        cd arro3_io
        sed -i 's/^members = \[/&"arro3-core", /' Cargo.toml
        keep_only_parquet
        drop_casts
        # Upstream gives None for a date or time that is out of range.
        sed -i -E 's/(value_as_[a-z]+\(0\)|>\(value, tz\))$/&.expect("a date or time is out of range")/' pyo3-arrow/src/scalar/mod.rs
        settle_lock
    )
    # The patch's hook for a failed allocation is not yet stable.
    RUSTC_BOOTSTRAP=_io rust_extensions arro3_io arro3.core._core arro3.io._io
}
