# Wasmtime's C API as a static library.
title="Wasmtime (about ten minutes)"
files=(deps/wasmtime/{Cargo.toml,Cargo.lock,lib.rs})

build() {
    cargo build --release --locked --manifest-path "$root/deps/wasmtime/Cargo.toml" --target-dir target
    mkdir "$out/lib"
    cp target/release/libwasmtime.a "$out/lib"
    cp -r target/release/build/wasmtime-c-api-impl-*/out/include "$out"
}
