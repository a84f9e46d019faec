# The editor that the playground has, and esbuild to bundle them.
title="the playground's editor"
files=(package.json package-lock.json)
omit=(--omit=dev)

build() {
    cp "$root"/package{,-lock}.json "$out"
    npm ci --prefix "$out" "${omit[@]}" --ignore-scripts --no-audit --no-fund --no-update-notifier
}
