cmake_minimum_required(VERSION 3.29)
project(written_for_v1 LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(et_replay 0.1 REQUIRED COMPONENTS programs core testing torch torch_testing)
find_package(GTest REQUIRED CONFIG)
enable_testing()

add_executable(trace_test trace_test.cc)
target_link_libraries(trace_test PRIVATE et::core et::testing GTest::gmock_main)
add_test(NAME trace_test COMMAND trace_test)

add_executable(backend_test backend_test.cc)
target_link_libraries(backend_test PRIVATE et::torch et::torch_testing GTest::gmock_main)
add_test(NAME backend_test COMMAND backend_test)

et_add_trace_tests(traces ../traces LEVEL static BASELINES ../stored/baselines)
