# et_add_trace_tests(NAME FOLDER [LEVEL static|probe|replay] [BASELINES folder] [FLAGS flag...])
#
# Adds the CTest test NAME/JOB, labelled NAME, for each job at or under FOLDER. Jobs are looked for
# when CTest starts, so a new one needs no configuring.
function(et_add_trace_tests name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "LEVEL;BASELINES" FLAGS)
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "et_add_trace_tests does not know ${arg_UNPARSED_ARGUMENTS}")
  endif()
  cmake_path(ABSOLUTE_PATH folder)
  if(arg_BASELINES)
    cmake_path(ABSOLUTE_PATH arg_BASELINES)
  endif()
  if(arg_LEVEL)
    list(APPEND arg_FLAGS --level=${arg_LEVEL})
  endif()
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}_trace_tests.cmake)
  file(GENERATE OUTPUT ${script} CONTENT "\
include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ListTraceTests.cmake]==])
et_list_trace_tests([==[${name}]==] [==[$<TARGET_FILE:et::et_conformance>]==] [==[${folder}]==]
                    [==[${arg_BASELINES}]==] [==[${arg_FLAGS}]==])
")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()
