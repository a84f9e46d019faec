# Wasmtime as it was released, cross-compiled. Rust's library for that target is compiled too, and its source
# fits only one compiler.
title="Wasmtime for arm64 (about ten minutes)"
sources=(rust rust-std rust-src)
files=(deps/wasmtime/{Cargo.toml,Cargo.lock,lib.rs})

build() {
    local name target=aarch64-unknown-linux-gnu
    for name in "${sources[@]}"; do
        unzip -p "$(fetch "$name")" 'pkg-*' | tar --extract --zstd --no-same-owner --exclude share
    done
    PATH=$PWD/bin:$PATH RUSTC_BOOTSTRAP=1 cargo build --locked --manifest-path "$root/deps/wasmtime/Cargo.toml" \
        --release --target $target --target-dir target -Zbuild-std=std,panic_abort
    mkdir "$out/lib"
    cp target/$target/release/libwasmtime.a "$out/lib"
    cp -r target/$target/release/build/wasmtime-c-api-impl-*/out/include "$out"
}
