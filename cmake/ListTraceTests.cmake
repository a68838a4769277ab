# The part of et_add_trace_tests that CTest runs.
function(et_list_trace_tests name program folder baselines flags)
  execute_process(COMMAND "${program}" --list-jobs --trace "${folder}" OUTPUT_VARIABLE jobs
                  RESULT_VARIABLE status ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(jobs ".\n")  # So that a test fails and says why, where there would be none.
  endif()
  # Not as a list, since a folder's name may hold semicolons and brackets.
  while(jobs MATCHES "^([^\n]+)\n(.*)$")
    set(job "${CMAKE_MATCH_1}")
    set(jobs "${CMAKE_MATCH_2}")
    set(test "${name}/${job}")
    if(job STREQUAL ".")
      set(test "${name}")
    endif()
    if(baselines)
      add_test("${test}" "${program}" "--trace=${folder}/${job}" ${flags}
               "--baseline=${baselines}/${job}/baseline.json")
    else()
      add_test("${test}" "${program}" "--trace=${folder}/${job}" ${flags})
    endif()
    set_tests_properties("${test}" PROPERTIES LABELS "${name}")
  endwhile()
endfunction()
