add_executable(engine-runner EXCLUDE_FROM_ALL runner.c)
target_link_libraries(engine-runner PRIVATE isolet-internal wasmtime)
target_link_options(engine-runner PRIVATE LINKER:--wrap=isolate_current)
add_dependencies(engine-runner isolet-compile)
