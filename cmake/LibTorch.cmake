# LibTorch as the imported target et::libtorch: that of the Python in ET_PYTHON, else the one on
# the search path. Sets ET_TORCH_SERIES, such as 2.16. If it has CUDA, this either defines et::cuda
# and sets ET_CUDA, or sets ET_WHY_NO_CUDA. find_package(Torch) would also link protobuf and abseil,
# add stray run paths and turn on nvcc; none of that is needed here.
set(ET_PYTHON "" CACHE STRING "Build against the PyTorch of this Python")
set(ET_CUDA OFF)

add_library(et::libtorch INTERFACE IMPORTED GLOBAL)
target_compile_definitions(et::libtorch INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)

if(NOT ET_PYTHON)
  find_path(LIBTORCH_INCLUDE_DIR ATen/core/Tensor.h)
  if(NOT LIBTORCH_INCLUDE_DIR)
    message(FATAL_ERROR "LibTorch was not found. Set ET_PYTHON to a Python that has PyTorch, or "
                        "ET_WITH_LIBTORCH to OFF for static checks alone")
  endif()
  find_library(LIBTORCH_CPU torch_cpu REQUIRED)
  find_library(LIBTORCH_C10 c10 REQUIRED)
  target_include_directories(et::libtorch SYSTEM INTERFACE ${LIBTORCH_INCLUDE_DIR})
  target_link_libraries(et::libtorch INTERFACE ${LIBTORCH_CPU} ${LIBTORCH_C10})
  file(STRINGS ${LIBTORCH_INCLUDE_DIR}/torch/headeronly/version.h et_torch_header REGEX "\"[0-9]+\\.[0-9]+")
  string(REGEX MATCH "[0-9]+\\.[0-9]+" ET_TORCH_SERIES "${et_torch_header}")
  return()
endif()

# Under pip, which hides PyTorch from this build, the package's build backend has asked already.
set(et_torch_facts "$ENV{ET_TORCH_FACTS}")
if(NOT et_torch_facts)
  execute_process(COMMAND ${ET_PYTHON} -W ignore ${CMAKE_CURRENT_LIST_DIR}/describe_torch.py
                  OUTPUT_VARIABLE et_torch_facts RESULT_VARIABLE et_torch_status)
  if(NOT et_torch_status EQUAL 0)
    message(FATAL_ERROR "ET_PYTHON is ${ET_PYTHON}, which has no usable PyTorch (${et_torch_status})")
  endif()
endif()
foreach(fact root version cuda nccl)
  string(JSON et_torch_${fact} GET ${et_torch_facts} ${fact})
endforeach()
string(REGEX MATCH "^[0-9]+\\.[0-9]+" ET_TORCH_SERIES ${et_torch_version})

# The wheel's include folder also holds other versions of libraries that are used here, such as
# fmt, so the compiler is shown only PyTorch's own parts.
set(LIBTORCH_INCLUDE_DIR ${CMAKE_BINARY_DIR}/pytorch-${ET_TORCH_SERIES}/include)
file(MAKE_DIRECTORY ${LIBTORCH_INCLUDE_DIR})
foreach(part ATen c10 caffe2 pybind11 torch)
  file(CREATE_LINK ${et_torch_root}/include/${part} ${LIBTORCH_INCLUDE_DIR}/${part} SYMBOLIC)
endforeach()
# With -isystem in the options it comes before any prefix that holds another LibTorch.
set_property(TARGET et::libtorch APPEND PROPERTY INTERFACE_COMPILE_OPTIONS
             "SHELL:-isystem \"${LIBTORCH_INCLUDE_DIR}\"")
target_link_libraries(et::libtorch INTERFACE ${et_torch_root}/lib/libtorch_cpu.so
                                             ${et_torch_root}/lib/libc10.so)
if(NOT et_torch_cuda)
  return()
elseif(NOT et_torch_nccl)
  set(ET_WHY_NO_CUDA "this PyTorch has no NCCL")
  return()
endif()

string(REGEX MATCH "^[0-9]+" et_cuda_major ${et_torch_cuda})
file(GLOB et_pip_cuda ${et_torch_root}/../nvidia/*/include)
if(et_pip_cuda AND DEFINED ENV{ET_CUDA_HEADERS})
  # No toolkit is needed: pip has put the few headers that PyTorch's packages lack in that folder.
  file(GLOB et_more_cuda $ENV{ET_CUDA_HEADERS}/nvidia/*/include $ENV{ET_CUDA_HEADERS}/nvidia/*/include/cccl)
  set(CUDAToolkit_INCLUDE_DIRS ${et_pip_cuda} ${et_more_cuda})
else()
  find_package(CUDAToolkit QUIET)
  if(NOT CUDAToolkit_VERSION_MAJOR EQUAL et_cuda_major)
    set(ET_WHY_NO_CUDA "no toolkit for CUDA ${et_cuda_major} was found; CUDAToolkit_ROOT names one")
    return()
  endif()
endif()

find_path(ET_NCCL_INCLUDE_DIR nccl.h HINTS ${et_torch_root}/../nvidia/nccl/include
          PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_CMAKE_PATH)
set(et_nccl_header "")
if(EXISTS ${ET_NCCL_INCLUDE_DIR}/nccl.h)
  file(STRINGS ${ET_NCCL_INCLUDE_DIR}/nccl.h et_nccl_header REGEX "^#define NCCL_VERSION_CODE ")
endif()
if(NOT et_nccl_header MATCHES " ${et_torch_nccl}$")
  set(ET_WHY_NO_CUDA "the nccl.h of PyTorch's NCCL (${et_torch_nccl}) was not found; ET_NCCL_INCLUDE_DIR names its folder")
  return()
endif()
# The toolkit may have an nccl.h of its own, and this one must win.
file(CREATE_LINK ${ET_NCCL_INCLUDE_DIR}/nccl.h ${LIBTORCH_INCLUDE_DIR}/nccl.h SYMBOLIC)

find_library(ET_CUDART libcudart.so.${et_cuda_major} NO_DEFAULT_PATH
             HINTS ${et_torch_root}/../nvidia/cu${et_cuda_major}/lib
                   ${et_torch_root}/../nvidia/cuda_runtime/lib ${CUDAToolkit_LIBRARY_DIR})
if(NOT ET_CUDART)
  set(ET_WHY_NO_CUDA "libcudart.so.${et_cuda_major} was not found")
  return()
endif()

set(ET_CUDA ON)
add_library(et::cuda INTERFACE IMPORTED GLOBAL)
target_include_directories(et::cuda SYSTEM INTERFACE ${ET_NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(et::cuda INTERFACE ET_CUDA ET_TORCH_NCCL_VERSION=${et_torch_nccl})
target_link_libraries(et::cuda INTERFACE ${et_torch_root}/lib/libtorch_cuda.so
                                         ${et_torch_root}/lib/libc10_cuda.so ${ET_CUDART})
