# Zig's wheel, for the Clang, LLD and WASI libc inside it, arranged as an ordinary cross toolchain:
# bin/wasi-{cc,ar,ranlib}, bin/wasm-ld and sysroot/. `zig cc` would choose flags and rebuild libc on its own.
title="the WebAssembly toolchain"
sources=(zig)

# Without bulk-memory-opt, every copy or fill of unknown size is a call to the guest's own string functions.
features=(sign-ext nontrapping-fptoint mutable-globals multivalue simd128)

# Zig shares musl's headers between targets, and a configure script believes the ones that WASI lacks.
absent_headers=(netdb grp pwd shadow spawn pty termios syslog utmp utmpx libintl pthread net/if net/ethernet
    sys/auxv sys/epoll sys/sendfile sys/timerfd sys/xattr sys/sysmacros sys/wait)

make_headers() {
    local name include=$out/sysroot/include
    mkdir -p "$include" "$out/resource"
    cp -r "$out"/ziglang/lib/libc/include/{generic-musl,wasm-wasi-musl}/. "$include"
    for name in "${absent_headers[@]}"; do rm "$include/$name.h"; done
    ln -s ../ziglang/lib/include "$out/resource/include"
}

# Zig compiles its libc when it first links a program.
make_libraries() {
    local model name cpu=mvp lib=$out/sysroot/lib/wasm32-wasip1 runtime=$out/resource/lib/wasm32-unknown-wasip1
    for name in "${features[@]}"; do cpu+=+${name//-/_}; done
    echo 'int main(void) { return 0; }' >empty.c
    for model in command reactor; do
        ZIG_GLOBAL_CACHE_DIR=$PWD/cache ZIG_LOCAL_CACHE_DIR=$PWD/cache \
            "$out/ziglang/zig" cc -target wasm32-wasi -mcpu="$cpu" -O2 -g0 -s -mexec-model="$model" empty.c
    done
    mkdir -p "$lib" "$runtime"
    for name in cache/o/*/crt1-*.o; do cp "$name" "$lib"; done
    ln -s crt1-command.o "$lib/crt1.o"
    "$out/bin/wasi-ar" qcsL "$lib/libc.a" cache/o/*/libc.a cache/o/*/libzigc.a
    cp cache/o/*/libcompiler_rt.a "$runtime/libclang_rt.builtins.a"
    # These are all part of this libc.a.
    for name in m wasi-emulated-{signal,getpid,process-clocks}; do "$out/bin/wasi-ar" rc "$lib/lib$name.a"; done
}

make_wrapper() {
    # shellcheck disable=SC2016
    printf '#!/bin/sh\ntop=${0%%/*}/..\nexec "$top/ziglang/zig" %s "$@"\n' "$2" >"$out/bin/$1"
    chmod +x "$out/bin/$1"
}

build() {
    unpack_wheel zig "$out"
    mkdir "$out/bin"
    make_wrapper wasi-cc "clang --start-no-unused-arguments --target=wasm32-wasip1 -mcpu=mvp ${features[*]/#/-m} \
--sysroot=\"\$top/sysroot\" -resource-dir=\"\$top/resource\" -B\"\$top/bin\" --no-wasm-opt --end-no-unused-arguments"
    make_wrapper wasi-ar ar
    make_wrapper wasi-ranlib ranlib
    make_wrapper wasm-ld wasm-ld
    make_headers
    make_libraries
}
