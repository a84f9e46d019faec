# The default image, and the native code for it.

file(GLOB_RECURSE inputs CONFIGURE_DEPENDS guest/* codec/* deps/recipes/* deps/patches/*)
add_custom_command(
  OUTPUT ${ISOLET_HOME_DIR}/default.image
  COMMAND ${CMAKE_SOURCE_DIR}/cmake/make-image $<TARGET_FILE:isolet-mkimage> ${ISOLET_HOME_DIR}
  DEPENDS isolet-mkimage cmake/make-image deps/sources.txt ${inputs}
  COMMENT "Making the image"
  USES_TERMINAL VERBATIM)
add_custom_target(image ALL DEPENDS ${ISOLET_HOME_DIR}/default.image)
