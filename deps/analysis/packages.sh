# Finds the analysis image's native packages: one for each deps/recipes/package-NAME.sh.
mapfile -t packages < <(cd "$root/deps/recipes" && LC_ALL=C && printf '%s\n' package-*.sh | sed 's/\.sh$//')

# Usage: parts_of_packages PATTERN   Prints the paths that match in the builds of the packages and of their needs.
parts_of_packages() {
    local name
    for name in "${packages[@]}"; do (load_recipe "$name" && printf '%s\n' "$name" "${needs[@]}"); done |
        LC_ALL=C sort -u | while read -r name; do compgen -G "$(folder_of "$name")/$1" || true; done
}
