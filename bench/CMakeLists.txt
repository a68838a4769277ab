find_package(benchmark QUIET)
if(NOT ET_REPLAY OR NOT benchmark_FOUND)
  return()
endif()

add_executable(executor_bench executor_bench.cc)
target_link_libraries(executor_bench PRIVATE et::torch_testing benchmark::benchmark_main)

add_library(first_operator MODULE first_operator.cc)
target_link_libraries(first_operator PRIVATE et::libtorch)

add_custom_target(benchmarks DEPENDS et_programs executor_bench first_operator)
