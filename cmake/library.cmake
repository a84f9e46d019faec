# The library, and its helper programs: src/*/main_NAME.c becomes isolet-NAME, beside the images.

set(ISOLET_HOME_DIR ${CMAKE_BINARY_DIR}/lib/isolet)
file(MAKE_DIRECTORY ${ISOLET_HOME_DIR})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
file(GLOB helpers CONFIGURE_DEPENDS src/*/main_*.c)
list(FILTER sources EXCLUDE REGEX "/(main_[a-z]+|linux_process|linux_confine)\\.c$") # those of the programs
list(FILTER sources EXCLUDE REGEX "/os/(linux|posix)\\.c$")
list(APPEND sources src/os/${ISOLET_OS}.c)

add_library(isolet-objects OBJECT ${sources})
target_include_directories(isolet-objects PUBLIC include src .)
target_include_directories(isolet-objects SYSTEM PUBLIC ${WASMTIME_DIR}/include ${CURL_DIR}/include)
target_link_libraries(isolet-objects PUBLIC yyjson ${ISOLET_LIBRARIES} ${ISOLET_SYSTEM_LIBRARIES})
set_property(SOURCE src/os/home.c PROPERTY COMPILE_DEFINITIONS
             ISOLET_INSTALLED_HOME="${CMAKE_INSTALL_FULL_LIBDIR}/isolet")
# Cached native code must not outlast a change to Wasmtime's patches.
string(REGEX MATCH "[0-9a-f]+$" wasmtime_build ${WASMTIME_DIR})
set_property(SOURCE src/wasm/code.c PROPERTY COMPILE_DEFINITIONS WASMTIME_BUILD="${wasmtime_build}")
# Its C API is a crate of its own, which may be at an earlier patch release than the engine.
file(READ deps/wasmtime/Cargo.lock locked)
string(REGEX MATCH "name = \"wasmtime\"\nversion = (\"[0-9.]+\")" unused "${locked}")
set_property(SOURCE src/memory/pool.c PROPERTY COMPILE_DEFINITIONS WASMTIME_RELEASE=${CMAKE_MATCH_1})
set_property(SOURCE src/program/yuyan.c PROPERTY OBJECT_DEPENDS ${CMAKE_SOURCE_DIR}/src/program/bridge.wat)

# Results, calls and limits as JSON. It needs only the library's public functions, so any program can link it.
add_library(wire STATIC wire/read.c wire/write.c)
target_include_directories(wire PUBLIC include src .)
target_link_libraries(wire PUBLIC yyjson m)

# For helpers and tests: all of the insides, of which each takes what it uses. Wasmtime is for them to add.
add_library(isolet-internal STATIC $<TARGET_OBJECTS:isolet-objects>)
target_link_libraries(isolet-internal PUBLIC isolet-objects)

# It is never unloaded, since its clock thread and signal handlers stay.
add_library(isolet SHARED)
file(CONFIGURE OUTPUT isolet.map CONTENT "{ global: isolet_*; local: *; };")
target_include_directories(isolet PUBLIC include)
target_link_libraries(isolet PRIVATE isolet-objects wasmtime)
target_link_options(isolet PRIVATE LINKER:--version-script=${CMAKE_BINARY_DIR}/isolet.map,--no-undefined,-z,nodelete)
set_target_properties(isolet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
if(NOT SKBUILD) # a wheel keeps no links
  set_target_properties(isolet PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
add_custom_target(c DEPENDS isolet)

# Only the helpers confine themselves, so only they link libseccomp.
find_library(SECCOMP_LIBRARY NAMES libseccomp.a seccomp REQUIRED)
add_library(confine STATIC src/os/linux_confine.c)
target_include_directories(confine PRIVATE include src)
target_link_libraries(confine PUBLIC ${SECCOMP_LIBRARY})
if(ISOLET_TESTS AND CMAKE_CROSSCOMPILING) # QEMU cannot load a filter, so for the tests it is only built
  target_sources(confine PRIVATE tests/ports/unloaded_filter.c)
  target_link_options(confine PUBLIC LINKER:--wrap=seccomp_load)
endif()

foreach(source ${helpers})
  string(REGEX REPLACE ".*/main_(.*)\\.c" "isolet-\\1" helper ${source})
  add_executable(${helper} ${source})
  target_link_libraries(${helper} PRIVATE confine isolet-internal wasmtime)
  set_target_properties(${helper} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${ISOLET_HOME_DIR})
  add_dependencies(c ${helper})
  list(APPEND ISOLET_HELPERS ${helper})
endforeach()
