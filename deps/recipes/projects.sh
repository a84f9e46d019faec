# Real projects from their sdists, for the tests of pytest in the guest. Each is described as if it were installed.
title="the projects whose suites run in the guest"
sources=(boltons click sqlparse)

build() {
    local name
    cd "$out"
    for name in "${sources[@]}"; do
        unpack "$name"
        install -D "$name/PKG-INFO" "$name/$name.dist-info/METADATA"
    done
}
