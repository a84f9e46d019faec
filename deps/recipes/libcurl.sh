# libcurl, static, with HTTP and HTTPS alone. It makes the requests of a program that was granted the network.
# It is taken from the crate curl-sys, which holds its makers' release at an address that lasts.
title="libcurl"
sources=(curl-sys)

build() {
    local off=(
        BUILD_{CURL_EXE,EXAMPLES,LIBCURL_DOCS,MISC_DOCS,SHARED_LIBS,TESTING} ENABLE_{CURL_MANUAL,UNIX_SOCKETS}
        CURL_{BROTLI,ZSTD} CURL_USE_{LIBPSL,LIBSSH2,PKGCONFIG} USE_{LIBIDN2,NGHTTP2} PICKY_COMPILER
    )
    local disabled=(
        ALTSVC AWS BINDLOCAL COOKIES DOH FORM_API GETOPTIONS HEADERS_API HSTS HTTP_AUTH INSTALL IPFS MIME NETRC
        {BASIC,BEARER,DIGEST,KERBEROS,NEGOTIATE}_AUTH OPENSSL_AUTO_LOAD_CONFIG PROGRESS_METER PROXY WEBSOCKETS
    )
    unpack curl-sys
    # The certificates are looked for at run time, since a wheel runs on other systems than it was built on.
    cmake -G Ninja -S curl-sys/curl -B build -DCMAKE_DISABLE_FIND_PACKAGE_Perl=ON -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON -DCURL_ZLIB=ON \
        -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=50 \
        -DCMAKE_C_FLAGS="-Os -fPIC -fstack-protector-strong -ffunction-sections -fdata-sections -DNDEBUG" \
        $(printf -- '-D%s=OFF ' "${off[@]}") $(printf -- '-DCURL_DISABLE_%s=ON ' "${disabled[@]}")
    ninja -C build
    mkdir -p "$out/include/curl"
    cp curl-sys/curl/include/curl/*.h "$out/include/curl"
    cp build/lib/libcurl.a curl-sys/curl/COPYING "$out"
}
