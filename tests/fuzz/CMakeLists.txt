# Each fuzz_NAME.c is a libFuzzer target, with its seeds and past findings in seeds/NAME. Without libFuzzer it
# is a test, which replays them.

find_package(PkgConfig REQUIRED)
pkg_check_modules(PYTHON REQUIRED IMPORTED_TARGET python3-embed)
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
file(GLOB codec CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/codec/*.c)

add_library(fuzz-replay OBJECT EXCLUDE_FROM_ALL replay.c)
target_link_libraries(fuzz-replay PRIVATE test-support)

add_custom_target(fuzzers)
add_dependencies(tests fuzzers)
foreach(source ${targets})
  cmake_path(GET source STEM name)
  string(REPLACE fuzz_ "" seeds ${name})
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE test-support)
  add_dependencies(fuzzers ${name})
  if(ISOLET_SANITIZE MATCHES fuzzer)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name} PRIVATE fuzz-replay)
    add_test(NAME ${name} COMMAND ${name} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${seeds})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT ISOLET_HOME=${ISOLET_TEST_HOME})
  endif()
endforeach()

target_sources(fuzz_values PRIVATE ${codec})
target_include_directories(fuzz_values PRIVATE ${PROJECT_SOURCE_DIR}/codec)
target_compile_definitions(fuzz_values PRIVATE Py_LIMITED_API=0x030a0000 PYTHON_HOME="${PYTHON_PREFIX}")
target_link_libraries(fuzz_values PRIVATE PkgConfig::PYTHON)

target_link_libraries(fuzz_replies PRIVATE wire isolet-internal)

target_link_options(fuzz_channel PRIVATE LINKER:--wrap=helper_start,--wrap=helper_end,--wrap=os_shared_sleep)

target_link_libraries(fuzz_requests PRIVATE isolet-app isolet-internal)
