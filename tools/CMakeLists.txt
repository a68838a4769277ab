set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(et_command_line STATIC command_line.cc)
target_link_libraries(et_command_line PUBLIC et::core CLI11::CLI11)
target_compile_definitions(et_command_line PRIVATE ET_VERSION="${PROJECT_VERSION}")

add_executable(et_replay et_replay.cc replay_flags.cc)
target_link_libraries(et_replay PRIVATE et_command_line et::torch)

# These two start at once, since they do not link LibTorch.
add_executable(et_conformance et_conformance.cc)
target_link_libraries(et_conformance PRIVATE et_command_line et::conformance_kit)
add_dependencies(et_conformance et_replay)

add_executable(et_trace et_trace.cc)
target_link_libraries(et_trace PRIVATE et_command_line)

add_custom_target(programs DEPENDS et_conformance et_replay et_trace)
