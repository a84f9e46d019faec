# Downloads for deps/get: each file is checked against its pin in sources.txt and kept in the cache.

pin_of() {
    awk -v name="$1" '$1 == name { $1 = ""; print substr($0, 2); found = 1 } END { exit !found }' \
        "$root/deps/sources.txt" || { echo "deps/sources.txt has no line for $1" >&2 && false; }
}

debian_mirrors() {
    if [[ -n ${ISOLET_DEBIAN_MIRROR:-} ]]; then
        echo "$ISOLET_DEBIAN_MIRROR"
    elif command -v apt-get >/dev/null; then
        # shellcheck disable=SC2016
        apt-get indextargets --no-release-info --format '$(REPO_URI)' | sort -u
    fi
}

download() { curl --fail --silent --show-error --location --retry 2 --output "$2" "$1"; }

download_from() {
    local mirror crate
    case $1 in
    debian:*)
        for mirror in $(debian_mirrors); do
            download "${mirror%/}/pool/main/${1#debian:}" "$2" && return
        done
        return 1
        ;;
    pypi:*)
        "${ISOLET_PYTHON:-python3}" -m pip download --quiet --no-deps --only-binary :all: \
            --dest "$2.wheel" "${1#pypi:}" && mv "$2.wheel"/*.whl "$2" && rmdir "$2.wheel"
        ;;
    index:*) "${ISOLET_PYTHON:-python3}" "$root/deps/index.py" "${1#index:}" "$2" ;;
    crate:*)
        crate=${1#crate:}
        cargo info --quiet "$crate" >/dev/null &&
            find "${CARGO_HOME:-$HOME/.cargo}/registry/cache" -name "${crate/@/-}.crate" -exec cp {} "$2" \; -quit
        ;;
    snapshot:*) download "https://snapshot.debian.org/file/${1#snapshot:}" "$2" ;;
    *) download "$1" "$2" ;;
    esac
}

# Prints the path of the checked file.
fetch() {
    local sum origins origin file part
    read -r sum origins <<<"$(pin_of "$1")"
    file=$cache/downloads/$sum
    part=$file.$BASHPID
    mkdir -p "$cache/downloads"
    for origin in $origins; do
        [[ -e $file ]] && break
        download_from "$origin" "$part" >&2 || continue
        if sha256sum --check --status <<<"$sum  $part"; then
            mv "$part" "$file"
        else
            echo "$origin does not match its pinned SHA-256" >&2
            rm "$part"
        fi
    done
    if [[ ! -e $file ]]; then
        echo "cannot download $1; set ISOLET_DEBIAN_MIRROR to a Debian mirror, or put the file at $file" >&2
        return 1
    fi
    echo "$file"
}

# Unpacks a source tarball into the folder of its name.
unpack() {
    local file
    file=$(fetch "$1")
    mkdir "$1"
    tar --extract --file "$file" --directory "$1" --strip-components 1 --no-same-owner
}

unpack_wheel() {
    local file
    file=$(fetch "$1")
    unzip -q "$file" -d "$2"
}
