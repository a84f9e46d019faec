# The images, and the native code for them.

file(GLOB_RECURSE analysis_inputs CONFIGURE_DEPENDS guest/* codec/* deps/recipes/* deps/patches/* deps/science/*
     deps/analysis/* deps/rust/* deps/requirements-*-build.txt)
set(science_inputs ${analysis_inputs})
list(FILTER science_inputs EXCLUDE REGEX "/(guest|deps)/(analysis|rust)/|/recipes/(analysis|package)-")
set(inputs ${science_inputs})
list(FILTER inputs EXCLUDE REGEX "/(guest|deps|recipes|patches)/(science|numpy|pandas)")
add_custom_command(
  OUTPUT ${ISOLET_HOME_DIR}/default.image
  COMMAND ${CMAKE_SOURCE_DIR}/cmake/make-image $<TARGET_FILE:isolet-mkimage> ${ISOLET_HOME_DIR}
  DEPENDS isolet-mkimage cmake/make-image deps/sources.txt ${inputs}
  COMMENT "Making the image"
  USES_TERMINAL VERBATIM)
add_custom_target(image ALL DEPENDS ${ISOLET_HOME_DIR}/default.image)

foreach(name science analysis)
  add_custom_command(
    OUTPUT ${CMAKE_BINARY_DIR}/${name}/default.image
    COMMAND ${CMAKE_SOURCE_DIR}/cmake/make-${name}-image $<TARGET_FILE:isolet-mkimage> ${CMAKE_BINARY_DIR}/${name}
    DEPENDS ${ISOLET_HOME_DIR}/default.image cmake/make-science-image cmake/make-${name}-image ${${name}_inputs}
    COMMENT "Making the ${name} image"
    USES_TERMINAL VERBATIM)
  # Making the default image clears all native code out of its folder, so this is done every time.
  add_custom_target(
    ${name}
    COMMAND sh -c "ln -f *.code \"$0\" && ln -f default.image \"$0/${name}.image\"" ${ISOLET_HOME_DIR}
    DEPENDS ${CMAKE_BINARY_DIR}/${name}/default.image
    WORKING_DIRECTORY ${CMAKE_BINARY_DIR}/${name}
    VERBATIM)
endforeach()
