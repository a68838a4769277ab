# One library stands in for all of NVIDIA's. Preloaded, it comes before them; and under the
# driver's name it is also what PyTorch gets when it opens the driver.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_standin SHARED ${sources})
set_target_properties(cuda_standin PROPERTIES UNITY_BUILD OFF NO_SONAME ON)
target_link_options(cuda_standin PRIVATE -Wl,-soname,libcuda.so.1 -static-libstdc++ -static-libgcc
                                         -Wl,--exclude-libs,ALL)
# The versions that PyTorch was built with come first.
target_include_directories(cuda_standin SYSTEM PRIVATE
                           ${ET_NCCL_INCLUDE_DIR} ${et_torch_root}/../nvidia/cudnn/include
                           ${CUDAToolkit_INCLUDE_DIRS})
