# The `isolet` command, with the service. Both see the library through isolet.h alone.

# Static copies come first: each shared library would lengthen every start.
find_library(EVENT_CORE_LIBRARY NAMES libevent_core.a event_core REQUIRED)
find_library(EVENT_EXTRA_LIBRARY NAMES libevent_extra.a event_extra REQUIRED) # for the escapes in a path
find_library(SQLITE_LIBRARY NAMES libsqlite3.a sqlite3 REQUIRED)
find_path(POSTGRES_INCLUDE libpq-fe.h PATH_SUFFIXES postgresql REQUIRED) # the library is loaded when it is needed
find_library(RESOLV_LIBRARY NAMES libresolv.a resolv REQUIRED) # for reading Base64

# The service has the playground and the OpenAPI document built in.
isolet_run(BUNDLER_DIR deps/get bundler)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../package-lock.json ${BUNDLER_DIR}/.done)
file(GLOB playground CONFIGURE_DEPENDS playground/*)
set(assets ${CMAKE_CURRENT_BINARY_DIR}/assets)
add_custom_command(
  OUTPUT ${assets}/playground.js
  COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${BUNDLER_DIR}/node_modules ${BUNDLER_DIR}/node_modules/.bin/esbuild
          playground/playground.ts --bundle --minify --format=esm --log-level=warning --outdir=${assets}
  COMMAND ${CMAKE_COMMAND} -E copy playground/index.html playground/playground.css server/openapi.json ${assets}
  DEPENDS ${playground} server/openapi.json ../package-lock.json
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Bundling the playground"
  VERBATIM)

# It also has the Python SDK's words for a model.
set(wording _annotations.py _schemas.py _stubs.py _tools.py _typelist.py _wording.py)
list(TRANSFORM wording PREPEND ${PROJECT_SOURCE_DIR}/sdk/python/isolet/)
foreach(file ${wording} server/prompt.py)
  cmake_path(GET file FILENAME name)
  configure_file(${file} ${assets}/${name} COPYONLY)
  set_property(SOURCE server/prompt.c APPEND PROPERTY OBJECT_DEPENDS ${assets}/${name})
endforeach()
set_source_files_properties(server/prompt.c PROPERTIES COMPILE_DEFINITIONS ASSETS="${assets}")

file(GLOB sources CONFIGURE_DEPENDS */*.c)
set_source_files_properties(server/pages.c PROPERTIES COMPILE_DEFINITIONS ASSETS="${assets}"
                            OBJECT_DEPENDS ${assets}/playground.js)
set_source_files_properties(cli/fetch.c PROPERTIES COMPILE_DEFINITIONS ASSETS="${CMAKE_CURRENT_SOURCE_DIR}/cli"
                            OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/cli/fetch.py)

# The shared library hides its insides, so the program has its own copy of the few that it uses.
add_library(isolet-app STATIC ${sources} ../src/os/linux_process.c)
target_include_directories(isolet-app PUBLIC .)
target_include_directories(isolet-app SYSTEM PRIVATE ${POSTGRES_INCLUDE})
target_link_libraries(isolet-app PUBLIC wire llhttp ${EVENT_EXTRA_LIBRARY} ${EVENT_CORE_LIBRARY} ${RESOLV_LIBRARY}
                      ${SQLITE_LIBRARY} ${CRYPTO_LIBRARY} ${ZSTD_LIBRARY} ${ISOLET_SYSTEM_LIBRARIES})
add_executable(isolet-cli main.c ../src/base/digest.c ../src/os/draft.c)
target_link_libraries(isolet-cli PRIVATE isolet-app isolet)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(isolet-cli PROPERTIES OUTPUT_NAME isolet RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}
                      INSTALL_RPATH $ORIGIN/${libraries})
install(TARGETS isolet-cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT runtime)
