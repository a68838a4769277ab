set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT ET_COVERAGE)
  add_compile_options(-O1)  # As for the untimed stages of lib/.
endif()

add_library(et_command_line STATIC command_line.cc)
target_link_libraries(et_command_line PUBLIC et::core CLI11::CLI11)
target_compile_definitions(et_command_line PRIVATE ET_VERSION="${PROJECT_VERSION}")

add_custom_target(et_programs)
function(et_program name)
  add_executable(${name} ${name}.cc)
  add_executable(et::${name} ALIAS ${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(et_programs ${name})
endfunction()

# These start at once, since they do not link LibTorch.
et_program(et_conformance et_command_line et::gtest_checks)
target_sources(et_conformance PRIVATE gtest_flags.cc)
et_program(et_trace et_command_line)
et_program(validate_trace et_command_line)

if(ET_WITH_LIBTORCH)
  add_library(et_replay_program STATIC replay_flags.cc replay_output.cc replay_program.cc)
  target_link_libraries(et_replay_program PUBLIC et_command_line et::torch)
  target_compile_definitions(et_replay_program PRIVATE $<$<BOOL:${ET_COVERAGE}>:ET_COVERAGE>)
  et_program(et_replay et_replay_program)
  et_program(comm_replay et_replay_program)
  add_dependencies(et_conformance et_replay)
endif()
