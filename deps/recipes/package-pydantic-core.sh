# pydantic-core, which does pydantic's validation and serialisation. Its source holds the lock file of its crates.
source "$root/deps/rust/build.sh"
title="pydantic-core for WebAssembly (about three minutes)"
sources=(pydantic_core)

build() {
    use_rust
    unpack pydantic_core
    install_python pydantic_core python/pydantic_core
    rm -r "$out/site/pydantic_core/_pydantic_core"
    # It lets models nest only 49 deep on WebAssembly, for fear of a small stack. The guest's is large.
    sed -i 's/target_family = "wasm", //' pydantic_core/src/recursion_guard.rs
    rust_extensions pydantic_core pydantic_core._pydantic_core
}
