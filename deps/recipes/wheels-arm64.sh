# The packages that the core Python tests need, for the Python of sysroot-arm64.sh.
title="the tests' Python packages for arm64"
files=(deps/requirements-dev.txt)

build() {
    "${ISOLET_PYTHON:-python3}" -m pip install --target "$out" --platform manylinux2014_aarch64 --python-version 3.11 \
        --only-binary :all: --no-compile --constraint "$root/deps/requirements-dev.txt" pydantic pytest pytest-timeout
}
