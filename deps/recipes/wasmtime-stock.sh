# Wasmtime as it was released: the same crates, without our patches.
# shellcheck source=deps/recipes/wasmtime.sh
source "$root/deps/recipes/wasmtime.sh"
title="Wasmtime without the patches (about ten minutes)"
patches=()
files=(deps/wasmtime/{Cargo.toml,Cargo.lock,lib.rs} deps/recipes/wasmtime.sh)
