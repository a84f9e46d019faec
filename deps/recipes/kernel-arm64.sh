# Debian's kernel for arm64 with pages of 16 KiB, and a shell to start under it.
title="a kernel for arm64"
sources=(linux-16k busybox)

build() {
    local name
    for name in "${sources[@]}"; do dpkg-deb --extract "$(fetch "$name")" .; done
    cp boot/vmlinuz-* "$out/kernel"
    cp usr/bin/busybox "$out"
}
