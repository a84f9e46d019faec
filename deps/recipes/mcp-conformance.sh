# shellcheck shell=bash
title="the Model Context Protocol's conformance suite"
files=(deps/mcp-conformance/package.json deps/mcp-conformance/package-lock.json)

build() {
    cp "$root"/deps/mcp-conformance/package*.json "$out"
    npm ci --prefix "$out" --ignore-scripts --no-audit --no-fund --no-update-notifier
}
