# Apache Arrow's Parquet library for Rust, behind the small extension module in deps/parquet.
source "$root/deps/rust/build.sh"
title="Parquet for WebAssembly (about three minutes)"
files+=(deps/parquet/{Cargo.toml,Cargo.lock,lib.rs,columns.rs,read.rs,write.rs})

build() {
    use_rust
    cp -r "$root/deps/parquet" .
    mkdir -p "$out/site/_isolet_analysis"
    # The hook for a failed allocation is not yet stable.
    RUSTC_BOOTSTRAP=_parquet rust_extension _isolet_analysis._parquet parquet
}
