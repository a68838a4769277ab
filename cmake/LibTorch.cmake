# LibTorch as the imported target et::libtorch. find_package(Torch) would also link protobuf and
# abseil, add stray run paths and warn about Kineto; none of that is needed here.
find_path(LIBTORCH_INCLUDE_DIR ATen/core/Tensor.h REQUIRED)
find_library(LIBTORCH_CPU torch_cpu REQUIRED)
find_library(LIBTORCH_C10 c10 REQUIRED)

add_library(et::libtorch INTERFACE IMPORTED)
target_include_directories(et::libtorch SYSTEM INTERFACE ${LIBTORCH_INCLUDE_DIR})
target_compile_definitions(et::libtorch INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
target_link_libraries(et::libtorch INTERFACE ${LIBTORCH_CPU} ${LIBTORCH_C10})
