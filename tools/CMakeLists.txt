set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(NOT ET_COVERAGE)
  add_compile_options(-O1)  # As for the untimed stages of lib/.
endif()

add_library(et_command_line STATIC command_line.cc python_command.cc version.cc)
target_link_libraries(et_command_line PUBLIC et::core CLI11::CLI11)
file(CONFIGURE OUTPUT build_facts.h CONTENT [[
#define ET_VERSION "@PROJECT_VERSION@"
inline constexpr char kBuildNotes[] = R"notes(@ET_BUILD_NOTES@)notes";
]])
set_source_files_properties(version.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
# A wheel's programs are inside its package, and its console scripts tell them which Python to use.
target_compile_definitions(et_command_line PRIVATE
  ET_PYTHON_SITE="$<IF:$<BOOL:${SKBUILD}>,../..,../python>"
  ET_PYTHON_EXECUTABLE="$<$<NOT:$<BOOL:${SKBUILD}>>:${Python_EXECUTABLE}>")

add_custom_target(et_programs)
function(et_program name)
  add_executable(${name} ${name}.cc)
  add_executable(et::${name} ALIAS ${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(et_programs ${name})
endfunction()

# These start quickly, since they do not link LibTorch.
et_program(et_conformance et_command_line et::gtest_checks et::chakra)
target_sources(et_conformance PRIVATE gtest_flags.cc)
et_program(et_record et_command_line)
et_program(et_trace et_command_line et::chakra)
target_sources(et_trace PRIVATE export_command.cc)
et_program(validate_trace et_command_line)

if(ET_REPLAY)
  # Shared, so that a rank can also run inside Python. It exports one function, because LibTorch
  # holds other versions of the libraries that it uses. It binds all symbols at load time, so that a
  # missing one cannot fail a rank in the middle of a replay.
  add_library(et_engine SHARED replay_flags.cc replay_program.cc)
  set_target_properties(et_engine PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_options(et_engine PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,now)
  target_link_libraries(et_engine PRIVATE et_command_line et::torch)
  target_include_directories(et_engine INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
  target_compile_definitions(et_engine PRIVATE $<$<BOOL:${ET_COVERAGE}>:ET_COVERAGE>)
  et_program(et_replay et_engine)
  et_program(comm_replay et_engine)
  add_dependencies(et_conformance et_replay)
endif()
