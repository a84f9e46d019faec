# Debian's libraries and Python for arm64, unpacked into a folder. The machine's own packages are left alone.
title="Debian's libraries for arm64"

packages=(libc6-dev libssl-dev zlib1g-dev libzstd-dev libxxhash-dev libevent-dev libseccomp-dev libsqlite3-dev
    libpq-dev libcmocka-dev libpython3-dev python3)

build() {
    local file link apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$PWD" -o Dir::State::status="$PWD/status" -o Dir::Cache="$PWD")
    mkdir -p lists/partial archives/partial
    touch status
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends --yes "${packages[@]}"
    mkdir -p "$out/usr/lib"
    ln -s usr/lib "$out/lib"
    for file in archives/*.deb; do
        dpkg-deb --fsys-tarfile "$file" | tar --extract --keep-directory-symlink --no-same-owner --directory "$out"
    done
    find "$out" -type l -lname '/*' | while read -r link; do ln -sfn "$out$(readlink "$link")" "$link"; done
}
