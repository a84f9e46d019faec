# Takes the image of another build, since one file serves every processor, and compiles its guest for this one.

set(cache ${CMAKE_BINARY_DIR}/cache)
add_custom_command(
  OUTPUT ${ISOLET_HOME_DIR}/default.image
  COMMAND ${CMAKE_COMMAND} -E env ISOLET_CACHE=${cache} ISOLET_ISOLATION=thread ${CMAKE_CROSSCOMPILING_EMULATOR}
          $<TARGET_FILE:isolet-cli> run --image ${ISOLET_IMAGE} -c pass
  COMMAND sh -c "ln -f \"$0\"/runtime/*.code \"$1\"" ${cache} ${ISOLET_HOME_DIR}
  COMMAND ${CMAKE_COMMAND} -E copy ${ISOLET_IMAGE} ${ISOLET_HOME_DIR}/default.image
  DEPENDS ${ISOLET_IMAGE} isolet-cli
  COMMENT "Compiling the guest"
  USES_TERMINAL VERBATIM)
add_custom_target(image ALL DEPENDS ${ISOLET_HOME_DIR}/default.image)
