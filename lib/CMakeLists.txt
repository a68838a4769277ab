# A library made of whole stages. ci/layers checks that a stage includes only earlier ones.
function(et_library name)
  list(TRANSFORM ARGN REPLACE "(.+)" "et/\\1/*.cc" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(et_${name} STATIC ${sources})
  add_library(et::${name} ALIAS et_${name})
  target_include_directories(et_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  if(ET_COVERAGE)
    target_compile_options(et_${name} PRIVATE --coverage -fprofile-update=atomic)
    target_link_options(et_${name} PUBLIC --coverage)
  endif()
endfunction()

et_library(core base paths trace comm plan match rules results summary report launch)
target_link_libraries(et_core PUBLIC fmt::fmt Threads::Threads
                      PRIVATE indicators::indicators nlohmann_json::nlohmann_json ZLIB::ZLIB)

et_library(conformance_kit conformance)
target_link_libraries(et_conformance_kit PUBLIC et::core GTest::gtest
                      PRIVATE nlohmann_json::nlohmann_json)

et_library(torch backend tensors replay)
if(ET_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS et/backend/cuda/*.cc)
  target_sources(et_torch PRIVATE ${cuda_sources})
  target_compile_definitions(et_torch PRIVATE ET_CUDA)
endif()
target_link_libraries(et_torch PUBLIC et::core et::libtorch PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(
  et/backend/gloo_group.cc PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/et/backend/gloo_declarations
  COMPILE_OPTIONS "-isystem${LIBTORCH_INCLUDE_DIR}/torch/csrc/api/include")

et_library(testing testing)
target_link_libraries(et_testing PUBLIC et::core GTest::gmock nlohmann_json::nlohmann_json)

add_library(et_torch_testing INTERFACE)
add_library(et::torch_testing ALIAS et_torch_testing)
target_link_libraries(et_torch_testing INTERFACE et::testing et::torch)
