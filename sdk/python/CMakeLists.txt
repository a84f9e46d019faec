# The SDK. In a checkout it is put together in build/python; in a wheel, the package is the install prefix.

if(NOT SKBUILD)
  set(Python_EXECUTABLE ${ISOLET_PYTHON})
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'), end='')"
                OUTPUT_VARIABLE python_include COMMAND_ERROR_IS_FATAL ANY)
if(CMAKE_CROSSCOMPILING)
  file(GLOB python_include ${CMAKE_SYSROOT}/usr/include/python3.*)
endif()
if(NOT EXISTS ${python_include}/Python.h)
  message(FATAL_ERROR "${python_include}/Python.h is missing: install Python's headers (python3-dev on Debian)")
endif()

set(package ${CMAKE_BINARY_DIR}/python/isolet)
file(GLOB sources CONFIGURE_DEPENDS native/*.c ${PROJECT_SOURCE_DIR}/codec/*.c)
add_library(isolet-python MODULE ${sources})
target_compile_definitions(isolet-python PRIVATE Py_LIMITED_API=0x030a0000)
target_include_directories(isolet-python PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/codec)
target_include_directories(isolet-python SYSTEM PRIVATE ${python_include})
target_link_libraries(isolet-python PRIVATE isolet yyjson)
set_target_properties(isolet-python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")

if(SKBUILD)
  install(TARGETS isolet-python LIBRARY DESTINATION . COMPONENT runtime)
else()
  file(MAKE_DIRECTORY ${package}/_mcp)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/isolet
       isolet/*.py isolet/_mcp/*.py isolet/*.pyi isolet/py.typed)
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/isolet/${module} ${package}/${module} SYMBOLIC)
  endforeach()
endif()
