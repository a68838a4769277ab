include(GoogleTest)

# Tests spend their time compiling, not running.
add_compile_options(-O0)

set(ET_TEST_DEFINITIONS
    ET_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
    ET_PROGRAM_DIR="${PROJECT_BINARY_DIR}/bin")

# et_test(NAME LABEL label SOURCES glob... LINK library... [WHOLE])
# Each case is a CTest test of its own. WHOLE runs them in one process instead, since a process
# that links LibTorch takes half a second to start.
function(et_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg WHOLE LABEL "SOURCES;LINK")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LINK} GTest::gmock_main)
  target_compile_definitions(${name} PRIVATE ${ET_TEST_DEFINITIONS})
  if(arg_WHOLE)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS ${arg_LABEL})
  else()
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES LABELS ${arg_LABEL})
  endif()
endfunction()

et_test(front_tests LABEL unit LINK et::testing
        SOURCES unit/base/*.cc unit/paths/*.cc unit/trace/*.cc unit/ops/*.cc unit/program/*.cc
                unit/plan/*.cc)
et_test(job_tests LABEL unit LINK et::testing et::gtest_checks
        SOURCES unit/match/*.cc unit/rules/*.cc unit/driver/*.cc unit/report/*.cc unit/launch/*.cc
                unit/cost/*.cc unit/conformance/*.cc unit/param/*.cc)
et_test(golden_tests LABEL golden LINK et::testing SOURCES golden/*.cc)
et_add_trace_tests(golden ../fixtures LEVEL static BASELINES baselines)
if(NOT ET_WITH_LIBTORCH)
  return()
endif()
et_test(torch_tests LABEL unit WHOLE LINK et::torch_testing
        SOURCES unit/backend/*.cc unit/tensors/*.cc unit/replay/*.cc)
if(ET_WITH_PYTHON)
  et_test(recorder_tests LABEL unit WHOLE LINK et::recorder SOURCES unit/record/*.cc)
endif()

# These run the programs as users do.
add_library(test_support STATIC support/edited_job.cc support/programs.cc)
target_include_directories(test_support PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC et::testing nlohmann_json::nlohmann_json)
target_compile_definitions(test_support PRIVATE ${ET_TEST_DEFINITIONS})
add_dependencies(test_support et_programs)

add_library(custom_operators MODULE integration/custom_operators/library.cc)
target_link_libraries(custom_operators PRIVATE et::libtorch)

et_test(integration_tests LABEL integration LINK test_support SOURCES integration/*.cc)
target_compile_definitions(integration_tests PRIVATE ET_CUSTOM_OPERATORS="$<TARGET_FILE:custom_operators>")
add_dependencies(integration_tests custom_operators)
et_test(rule_tests LABEL integration WHOLE LINK test_support et::torch_testing SOURCES rules/*.cc)
target_compile_definitions(rule_tests PRIVATE ET_CUSTOM_OPERATORS="$<TARGET_FILE:custom_operators>")
add_dependencies(rule_tests custom_operators)
et_test(verdict_tests LABEL verdicts LINK test_support SOURCES verdicts/*.cc)
target_compile_definitions(verdict_tests PRIVATE ET_CUSTOM_OPERATORS="$<TARGET_FILE:custom_operators>")
add_dependencies(verdict_tests custom_operators)
et_test(released_tests LABEL released LINK test_support SOURCES released/*.cc)
# Not as one file, in which one header's includes would make up for another's.
et_test(released_program LABEL released WHOLE LINK et::torch_testing SOURCES released/*/program/*.cc)
set_target_properties(released_program PROPERTIES UNITY_BUILD OFF)
et_test(corpus_tests LABEL corpus LINK test_support SOURCES corpus/*.cc)
et_test(slow_corpus_tests LABEL slow LINK test_support SOURCES corpus/slow/*.cc)

# The environment has pytest. ci/pip runs these under pip's PyTorch.
if(ET_WITH_PYTHON AND NOT ET_PYTHON)
  set(pytest Python::Interpreter -m pytest -q -n 2 -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/python)
  # A test that hangs is named, with its stack, before ctest's own limit ends them all.
  add_test(NAME python_tests COMMAND ${pytest} -m "not long"
           -o faulthandler_timeout=180 -o faulthandler_exit_on_timeout=true)
  add_test(NAME long_python_tests COMMAND ${pytest} -m long)
  set_tests_properties(python_tests PROPERTIES LABELS python)
  set_tests_properties(long_python_tests PROPERTIES LABELS slow)
  set_tests_properties(python_tests long_python_tests PROPERTIES PROCESSORS 2 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTEST_PLUGINS=et_replay.pytest_plugin")
endif()

if(ET_CUDA)
  et_test(gpu_tests LABEL gpu WHOLE LINK et::torch_testing SOURCES gpu/*.cc)
  set_tests_properties(gpu_tests PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests.\n.  SKIPPED")

  # ci/cuda-standin builds and runs these.
  add_subdirectory(standin/libraries EXCLUDE_FROM_ALL)
  file(GLOB standin_sources CONFIGURE_DEPENDS standin/*.cc)
  add_executable(standin_tests EXCLUDE_FROM_ALL ${standin_sources})
  target_include_directories(standin_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(standin_tests PRIVATE test_support GTest::gmock_main)
  target_compile_definitions(standin_tests PRIVATE ${ET_TEST_DEFINITIONS}
                             ET_STANDIN_LIBRARY="$<TARGET_FILE:cuda_standin>")
  add_dependencies(standin_tests cuda_standin)
endif()
