# site/ holds the packages that every image has, compiled: the clients of HTTP, and pytest.
# The guest gives httpx transports of its own, so that needs neither httpcore nor anyio.
title="the packages of every image"
sources=(certifi charset_normalizer httpx idna requests urllib3 iniconfig packaging pluggy pygments pytest)
needs=(native-python)

build() {
    local name
    for name in "${sources[@]}"; do unpack_wheel "$name" "$out/site"; done
    cd "$out/site"
    PYTHONHASHSEED=0 "$(folder_of native-python)/bin/python3.13" -B -m compileall -q \
        --invalidation-mode unchecked-hash -s . -p /usr/local/lib/python3.13/bundled .
}
