# root/ is the guest's read-only file tree: the standard library, compiled, and the time zone database.
title="the guest's standard library"
sources=(cpython tzdata)
needs=(native-python cpython-config)

build() {
    local lib=$out/root/usr/local/lib/python3.13 zones=$out/root/usr/share/zoneinfo
    PATH=$(folder_of native-python)/bin:$PATH
    export PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0
    unpack cpython
    cp -r "$(folder_of cpython-config)/build" .
    make -C build --old-file={config.status,Makefile.pre,Makefile} pybuilddir.txt

    rm -r cpython/Lib/{test,idlelib,tkinter,turtle.py,turtledemo,ensurepip,venv}
    mkdir -p "$lib" "${zones%/*}" "$out/root/mnt/data" # the host shows the working directory there
    cp -r cpython/Lib/. build/build/lib.*/_sysconfigdata_*.py "$lib"
    cp cpython/LICENSE "$lib/LICENSE.txt"
    python3.13 -m compileall -q --invalidation-mode unchecked-hash -s "$out/root" -p / "$lib"

    unpack_wheel tzdata tzdata
    find tzdata -name __init__.py -delete
    mv tzdata/tzdata/zoneinfo "$zones"
}
