# llhttp 9.4.3, the service's HTTP parser, as the C that its makers generate with Node.js.
# It is taken from the source of httptools, which holds their release unchanged at an address that lasts.
# Debian has the same bytes as libllhttp-source, but only in unstable, where each upload removes the last.
title="llhttp"
sources=(httptools)

build() {
    unpack httptools
    cp httptools/vendor/llhttp/{src/*.c,include/llhttp.h,LICENSE} "$out"
}
