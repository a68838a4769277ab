cmake_minimum_required(VERSION 3.29)
project(own_backend LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

set(KIT_URL "" CACHE STRING "Build the kit from this git repository, not from an installed one")
if(KIT_URL)
  include(FetchContent)
  FetchContent_Declare(et_replay GIT_REPOSITORY ${KIT_URL} GIT_TAG HEAD)
  FetchContent_MakeAvailable(et_replay)
else()
  find_package(et_replay REQUIRED)
endif()
find_package(GTest REQUIRED CONFIG)
enable_testing()

# Needs no LibTorch.
add_executable(trace_test trace_test.cc)
target_link_libraries(trace_test PRIVATE et::testing GTest::gmock_main)
add_test(NAME trace_test COMMAND trace_test)

if(TARGET et::torch_testing)
  add_executable(backend_test backend_test.cc)
  target_link_libraries(backend_test PRIVATE et::torch_testing GTest::gmock_main)
  add_test(NAME backend_test COMMAND backend_test)
endif()

set(TRACES ../../fixtures CACHE STRING "Each job under this folder becomes a test")
et_add_trace_tests(traces ${TRACES} LEVEL static)
