# The program that makes the inputs of tests/engine, from wasm-smith and the spec tests' parser.
title="the generator of modules"
files=(tests/engine/inputs/{Cargo.toml,Cargo.lock,main.rs,rework.rs})

build() {
    cargo build --locked --release --manifest-path "$root/tests/engine/inputs/Cargo.toml" --target-dir target
    cp target/release/engine-inputs "$out"
}
