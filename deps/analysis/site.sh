# What the recipes of the analysis image's Python files share. Each works in "$out/site".

compile_site() {
    find . -regextype egrep -regex '.*(\.(so|pyi|pxd|pyx|c)|/meson\.build)' -delete
    find . -name '*.py' -print0 | PYTHONHASHSEED=0 xargs -0 -P"$jobs" -n100 \
        "$(folder_of native-python)/bin/python3.13" -B -m compileall -q --invalidation-mode unchecked-hash \
        -s . -p /usr/local/lib/python3.13/site-packages
}
