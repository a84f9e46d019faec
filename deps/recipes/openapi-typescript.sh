# shellcheck shell=bash
title="openapi-typescript, which checks the OpenAPI document"
files=(deps/openapi-typescript/package.json deps/openapi-typescript/package-lock.json)

build() {
    cp "$root"/deps/openapi-typescript/package*.json "$out"
    npm ci --prefix "$out" --ignore-scripts --no-audit --no-fund --no-update-notifier
}
