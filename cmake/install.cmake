# What `cmake --install` gives. A wheel takes only the component "runtime".

install(TARGETS isolet LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
install(TARGETS ${ISOLET_HELPERS} RUNTIME DESTINATION ${CMAKE_INSTALL_LIBDIR}/isolet COMPONENT runtime)
install(DIRECTORY ${ISOLET_HOME_DIR} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime
        FILES_MATCHING PATTERN *.image PATTERN *.code)
if(SKBUILD)
  return()
endif()

# One object that holds our dependencies too and shows only the public names, so that nothing can collide.
set(static ${CMAKE_BINARY_DIR}/lib/libisolet.a)
add_custom_command(
  OUTPUT ${static}
  COMMAND ${CMAKE_LINKER} -r -d -o isolet.o $<TARGET_OBJECTS:isolet-objects> $<TARGET_FILE:yyjson>
          $<TARGET_FILE:wasmtime> "$<FILTER:${ISOLET_LIBRARIES},INCLUDE,\\.a$>" --force-group-allocation
  COMMAND ${CMAKE_OBJCOPY} --strip-debug --remove-section=.llvm* --wildcard --keep-global-symbol=isolet_* isolet.o
  COMMAND ${CMAKE_AR} rcs ${static} isolet.o
  DEPENDS isolet-internal yyjson
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(isolet-static DEPENDS ${static})
install(CODE "execute_process(COMMAND \"${CMAKE_COMMAND}\" --build \"${CMAKE_BINARY_DIR}\" --target isolet-static
                              COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${static} DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES include/isolet.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(private ${ISOLET_LIBRARIES})
list(FILTER private EXCLUDE REGEX "\\.a$")
list(TRANSFORM ISOLET_SYSTEM_LIBRARIES PREPEND -l OUTPUT_VARIABLE system)
list(JOIN private " " private)
list(JOIN system " " system)
configure_file(cmake/isolet.pc.in isolet.pc @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/isolet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
