# All of package.json, for the linters and the tests.
source "$root/deps/recipes/bundler.sh"
title="the tools for TypeScript"
omit=()
files+=(deps/recipes/bundler.sh)
