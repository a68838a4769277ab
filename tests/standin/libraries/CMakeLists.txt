# One library stands in for all of NVIDIA's. Preloaded, it comes before them; and under the
# driver's name it is also what PyTorch gets when it opens the driver.
# ET_STANDIN_HEADERS lists the folders of their headers, in the versions that PyTorch was built with.
cmake_minimum_required(VERSION 3.29)
project(cuda_standin LANGUAGES CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_standin SHARED ${sources})
set_target_properties(cuda_standin PROPERTIES UNITY_BUILD OFF NO_SONAME ON)
target_link_options(cuda_standin PRIVATE -Wl,-soname,libcuda.so.1 -static-libstdc++ -static-libgcc
                                         -Wl,--exclude-libs,ALL)
target_compile_features(cuda_standin PRIVATE cxx_std_20)
target_include_directories(cuda_standin SYSTEM PRIVATE ${ET_STANDIN_HEADERS})
