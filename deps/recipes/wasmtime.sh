# Wasmtime's C API as a static library.
title="Wasmtime (about ten minutes)"
mapfile -t patches < <(cd "$root" && LC_ALL=C && printf '%s\n' deps/patches/wasmtime/*.patch)
files=(deps/wasmtime/{Cargo.toml,Cargo.lock,lib.rs} "${patches[@]}")

build() {
    local name project=(--locked --manifest-path "$root/deps/wasmtime/Cargo.toml")
    # This checks each crate against the lock file. After that, the sums of single files would only refuse the patches.
    cargo vendor "${project[@]}" --respect-source-config vendor
    sed -i -E 's/"files":\{.*\},"package"/"files":{},"package"/' vendor/*/.cargo-checksum.json
    for name in "${patches[@]}"; do patch -d vendor -p1 --fuzz=0 <"$root/$name"; done
    cargo build "${project[@]}" --release --offline --target-dir target \
        --config 'source.crates-io.replace-with="patched"' --config "source.patched.directory=\"$PWD/vendor\""
    mkdir "$out/lib"
    cp target/release/libwasmtime.a "$out/lib"
    cp -r target/release/build/wasmtime-c-api-impl-*/out/include "$out"
}
