# The images, and the native code for them.

file(GLOB_RECURSE science_inputs CONFIGURE_DEPENDS guest/* codec/* deps/recipes/* deps/patches/* deps/science/*)
set(inputs ${science_inputs})
list(FILTER inputs EXCLUDE REGEX "/(guest|deps|recipes|patches)/(science|numpy|pandas)")
add_custom_command(
  OUTPUT ${ISOLET_HOME_DIR}/default.image
  COMMAND ${CMAKE_SOURCE_DIR}/cmake/make-image $<TARGET_FILE:isolet-mkimage> ${ISOLET_HOME_DIR}
  DEPENDS isolet-mkimage cmake/make-image deps/sources.txt ${inputs}
  COMMENT "Making the image"
  USES_TERMINAL VERBATIM)
add_custom_target(image ALL DEPENDS ${ISOLET_HOME_DIR}/default.image)

add_custom_command(
  OUTPUT ${CMAKE_BINARY_DIR}/science/default.image
  COMMAND ${CMAKE_SOURCE_DIR}/cmake/make-science-image $<TARGET_FILE:isolet-mkimage> ${CMAKE_BINARY_DIR}/science
  DEPENDS ${ISOLET_HOME_DIR}/default.image cmake/make-science-image ${science_inputs}
  COMMENT "Making the science image"
  USES_TERMINAL VERBATIM)
# Making the default image clears all native code out of its folder, so this is done every time.
add_custom_target(
  science
  COMMAND sh -c "ln -f *.code \"$0\" && ln -f default.image \"$0/science.image\"" ${ISOLET_HOME_DIR}
  DEPENDS ${CMAKE_BINARY_DIR}/science/default.image
  WORKING_DIRECTORY ${CMAKE_BINARY_DIR}/science
  VERBATIM)
