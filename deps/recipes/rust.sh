# A Rust toolchain with a standard library for the guest. The library is compiled here, since the ready-made one
# aborts on a panic. Its source fits only one compiler, so the host's compiler cannot be used.
title="Rust for WebAssembly (about two minutes)"
sources=(rust rust-std rust-src)

# The features are those of the guest's C++. A panic is thrown as a C++ exception is, so Python can be told of it.
guest_flags=(-Ctarget-cpu=mvp -Ctarget-feature=+{sign-ext,nontrapping-fptoint,mutable-globals,multivalue,simd128,reference-types}
    -Cpanic=unwind -Cllvm-args=-wasm-use-legacy-eh=false)

make_library() {
    local lib=$out/lib/rustlib/wasm32-wasip1/lib
    cargo init --lib --vcs none empty
    RUSTC_BOOTSTRAP=1 RUSTFLAGS="${guest_flags[*]} -Zforce-unstable-if-unmarked --remap-path-prefix=$out/lib/rustlib/src/=" \
        cargo build --manifest-path empty/Cargo.toml --release --target wasm32-wasip1 --target-dir target \
        -Zbuild-std=std,panic_unwind -Zbuild-std-features=panic-unwind --config profile.release.opt-level=2
    rm target/wasm32-wasip1/release/deps/libempty-*
    install -D -m644 -t "$lib" target/wasm32-wasip1/release/deps/*.{rlib,rmeta}
}

build() {
    local name file
    for name in "${sources[@]}"; do
        file=$(fetch "$name")
        unzip -p "$file" 'pkg-*' | tar --extract --zstd --directory "$out" --no-same-owner --exclude share
    done
    mv "$out/info/licenses" "$out"
    PATH=$out/bin:$PATH
    make_library
    echo "${guest_flags[*]}" >"$out/flags"
}
