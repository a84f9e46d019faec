# The libraries that Isolet is built on.

function(isolet_run variable)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_VARIABLE output
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${output}" PARENT_SCOPE)
endfunction()

isolet_run(unused deps/system build)
set(curl_recipe libcurl)
if(CMAKE_CROSSCOMPILING)
  set(wasmtime_recipe wasmtime-arm64)
  set(curl_recipe libcurl-arm64)
endif()
# Asking for everything at once lets the long builds overlap.
if(NOT ISOLET_IMAGE AND NOT ISOLET_SANITIZE)
  isolet_run(unused deps/get ${wasmtime_recipe} guest stdlib bundled ${curl_recipe} bundler yyjson llhttp)
endif()
isolet_run(WASMTIME_DIR deps/get ${wasmtime_recipe})
set(WASMTIME_INCLUDE ${WASMTIME_DIR}/include CACHE INTERNAL "For .ci/macos")
isolet_run(YYJSON_DIR deps/get yyjson)
isolet_run(LLHTTP_DIR deps/get llhttp)
isolet_run(CURL_DIR deps/get ${curl_recipe})
file(GLOB wasmtime_patches CONFIGURE_DEPENDS deps/patches/wasmtime/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS deps/recipes/wasmtime.sh deps/recipes/yyjson.sh
             deps/recipes/llhttp.sh deps/recipes/libcurl.sh deps/wasmtime/Cargo.lock ${wasmtime_patches}
             ${WASMTIME_DIR}/.done ${YYJSON_DIR}/.done ${LLHTTP_DIR}/.done ${CURL_DIR}/.done)

add_library(yyjson STATIC ${YYJSON_DIR}/yyjson.c)
target_include_directories(yyjson SYSTEM PUBLIC ${YYJSON_DIR})
target_compile_options(yyjson PRIVATE -w -g0 -fno-sanitize=all)
target_compile_definitions(yyjson PUBLIC yyjson_api=)

add_library(llhttp STATIC ${LLHTTP_DIR}/llhttp.c ${LLHTTP_DIR}/api.c ${LLHTTP_DIR}/http.c)
target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_DIR})
target_compile_options(llhttp PRIVATE -w -g0)

add_library(wasmtime STATIC IMPORTED GLOBAL)
set_target_properties(wasmtime PROPERTIES IMPORTED_LOCATION ${WASMTIME_DIR}/lib/libwasmtime.a)

# Static copies come first: loading libcrypto.so takes longer than running a program.
find_library(CRYPTO_LIBRARY NAMES libcrypto.a crypto REQUIRED)
find_library(SSL_LIBRARY NAMES libssl.a ssl REQUIRED)
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
set(ISOLET_LIBRARIES ${CURL_DIR}/libcurl.a ${SSL_LIBRARY} ${CRYPTO_LIBRARY} ${ZLIB_LIBRARY} ${ZSTD_LIBRARY})
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
set(ISOLET_SYSTEM_LIBRARIES m dl pthread)
