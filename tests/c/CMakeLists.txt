# Each test_*.c is a cmocka program that sees the library's insides; every other *.c here is linked into all of them.

find_library(CMOCKA_LIBRARY cmocka REQUIRED)
file(GLOB programs CONFIGURE_DEPENDS test_*.c)
if(NOT ISOLET_OS STREQUAL linux)
  list(FILTER programs EXCLUDE REGEX "/test_cores\\.c$")
endif()
file(GLOB shared CONFIGURE_DEPENDS *.c)
list(FILTER shared EXCLUDE REGEX "/test_[a-z_]+\\.c$")

# Linking Wasmtime into each program would take longer than running them all.
add_library(wasmtime-shared SHARED EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
file(CONFIGURE OUTPUT empty.c CONTENT "")
file(CONFIGURE OUTPUT wasmtime.map CONTENT "{ global: wasm_*; wasmtime_*; local: *; };")
target_link_libraries(wasmtime-shared PRIVATE -Wl,--whole-archive wasmtime -Wl,--no-whole-archive
                      ${ISOLET_SYSTEM_LIBRARIES})
target_link_options(wasmtime-shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/wasmtime.map)

add_library(test-support STATIC EXCLUDE_FROM_ALL ${shared} ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_link_libraries(test-support PUBLIC isolet-internal wasmtime-shared ${CMOCKA_LIBRARY})
target_include_directories(test-support PUBLIC .)
target_compile_definitions(test-support PUBLIC SOURCE_DIR="${CMAKE_SOURCE_DIR}")

add_custom_target(tests)
foreach(source ${programs})
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE test-support)
  add_dependencies(tests ${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT ISOLET_HOME=${ISOLET_TEST_HOME})
endforeach()

add_test(NAME test_guest_abi_in_workers COMMAND test_guest_abi)
set_tests_properties(test_guest_abi_in_workers PROPERTIES TIMEOUT 600
                     ENVIRONMENT "ISOLET_HOME=${ISOLET_TEST_HOME};ISOLET_ISOLATION=process")

target_link_options(test_restore PRIVATE LINKER:--wrap=ioctl,--wrap=mprotect)
target_link_options(test_allocation PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=mmap,--wrap=mprotect)

# For tests/python/test_workers.py. A sanitizer could not run under the filter.
if(NOT ISOLET_SANITIZE)
  add_executable(rogue-worker ../rogue/rogue.c ${CMAKE_SOURCE_DIR}/src/api/main_worker.c)
  target_link_libraries(rogue-worker PRIVATE confine isolet-internal wasmtime)
  target_link_options(rogue-worker PRIVATE LINKER:--wrap=confine,--strip-all)
  set_target_properties(rogue-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
endif()

if(ISOLET_SANITIZE STREQUAL thread)
  set_property(TEST test_threads APPEND PROPERTY ENVIRONMENT
               TSAN_OPTIONS=halt_on_error=1:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/threads.supp)
endif()
