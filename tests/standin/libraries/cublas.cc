// cuBLAS and cuBLASLt. Its headers are not included, so that only the arguments used are declared.

#include <cstddef>

#include "gpu.h"

using et::standin::Gpu;

namespace {

struct BlasHandle {
  void* stream = nullptr;
};

}  // namespace

#define ET_BLAS_KERNEL(name)                  \
  extern "C" int name(BlasHandle* handle) {   \
    Gpu::Get().Launch(handle->stream, #name); \
    return 0;                                 \
  }

#define ET_BLAS_KERNELS_OF_TYPE(type)              \
  ET_BLAS_KERNEL(cublas##type##gemm_v2)            \
  ET_BLAS_KERNEL(cublas##type##gemmStridedBatched) \
  ET_BLAS_KERNEL(cublas##type##gemv_v2)            \
  ET_BLAS_KERNEL(cublas##type##trsm_v2)            \
  ET_BLAS_KERNEL(cublas##type##trsmBatched)

ET_BLAS_KERNELS_OF_TYPE(S)
ET_BLAS_KERNELS_OF_TYPE(D)
ET_BLAS_KERNELS_OF_TYPE(C)
ET_BLAS_KERNELS_OF_TYPE(Z)
ET_BLAS_KERNEL(cublasSdot_v2)
ET_BLAS_KERNEL(cublasDdot_v2)
ET_BLAS_KERNEL(cublasDotEx)
ET_BLAS_KERNEL(cublasGemmEx)
ET_BLAS_KERNEL(cublasSgemmEx)
ET_BLAS_KERNEL(cublasGemmStridedBatchedEx)

ET_SUCCEEDS(cublasDestroy_v2)
ET_SUCCEEDS(cublasGetMathMode)
ET_SUCCEEDS(cublasGetPointerMode_v2)
ET_SUCCEEDS(cublasSetMathMode)
ET_SUCCEEDS(cublasSetPointerMode_v2)
ET_SUCCEEDS(cublasSetWorkspace_v2)
ET_SUCCEEDS(cublasLtMatmulDescCreate)
ET_SUCCEEDS(cublasLtMatmulDescDestroy)
ET_SUCCEEDS(cublasLtMatmulDescSetAttribute)
ET_SUCCEEDS(cublasLtMatmulPreferenceCreate)
ET_SUCCEEDS(cublasLtMatmulPreferenceDestroy)
ET_SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
ET_SUCCEEDS(cublasLtMatrixLayoutCreate)
ET_SUCCEEDS(cublasLtMatrixLayoutDestroy)
ET_SUCCEEDS(cublasLtMatrixLayoutSetAttribute)

extern "C" {

int cublasCreate_v2(BlasHandle** handle) {
  *handle = new BlasHandle;
  return 0;
}

int cublasSetStream_v2(BlasHandle* handle, void* stream) {
  handle->stream = stream;
  return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int /*wanted*/,
                                   void* /*results*/, int* found) {
  *found = 1;
  return 0;
}

int cublasLtMatmul(void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*,
                   void*, void*, void*, std::size_t /*workspace_bytes*/, void* stream) {
  Gpu::Get().Launch(stream, "cublasLtMatmul");
  return 0;
}

}  // extern "C"
