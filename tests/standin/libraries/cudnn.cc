// cuDNN: convolutions and attention through its graphs, and batch norm. Any graph has one engine.

#include <cudnn_graph.h>

#include <cstdint>

#include "gpu.h"

using et::standin::Gpu;

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
};

#define ET_DNN_KERNEL(name)                   \
  extern "C" int name(cudnnHandle_t handle) { \
    Gpu::Get().Launch(handle->stream, #name); \
    return 0;                                 \
  }

ET_DNN_KERNEL(cudnnBatchNormalizationForwardTrainingEx)
ET_DNN_KERNEL(cudnnBatchNormalizationForwardInference)
ET_DNN_KERNEL(cudnnBatchNormalizationBackwardEx)
ET_SUCCEEDS(cudnnCreateTensorDescriptor)
ET_SUCCEEDS(cudnnDestroyTensorDescriptor)
ET_SUCCEEDS(cudnnSetTensorNdDescriptor)

extern "C" {

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void*, int, int, void*, void*, void*,
                                                             void*, void*, size_t* bytes) {
  *bytes = 0;
  return 0;
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void*, int, int, void*, void*, void*, void*,
                                                      void*, void*, void*, size_t* bytes) {
  *bytes = 0;
  return 0;
}

// Its size differs between devices and versions, so a setting can make it differ from a trace's.
int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void*, int, int, void*, void*,
                                                         size_t* bytes) {
  *bytes = et::standin::Setting("RESERVE_BYTES", 0);
  return 0;
}

}  // extern "C"

size_t cudnnGetVersion() { return CUDNN_VERSION; }
size_t cudnnGetCudartVersion() { return CUDART_VERSION; }
void cudnnGetLastErrorString(char* text, size_t /*size*/) { *text = '\0'; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new cudnnBackendDescriptorType_t(type);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete static_cast<cudnnBackendDescriptorType_t*>(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t /*descriptor*/) {
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t /*descriptor*/,
                                       cudnnBackendAttributeName_t /*name*/,
                                       cudnnBackendAttributeType_t /*type*/, int64_t /*count*/,
                                       const void* /*elements*/) {
  return CUDNN_STATUS_SUCCESS;
}

// Numbers are 0 and lists are empty, but for the one engine.
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t /*descriptor*/,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted,
                                       int64_t* found, void* elements) {
  const bool is_engine =
      name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE;
  if (found != nullptr) *found = is_engine || type == CUDNN_TYPE_INT64 ? 1 : 0;
  if (type == CUDNN_TYPE_INT32 && wanted > 0) *static_cast<int32_t*>(elements) = 0;
  if (type == CUDNN_TYPE_INT64 && wanted > 0) {
    *static_cast<int64_t*>(elements) = name == CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t /*plan*/,
                                  cudnnBackendDescriptor_t /*tensors*/) {
  Gpu::Get().Launch(handle->stream, "cudnnBackendExecute");
  return CUDNN_STATUS_SUCCESS;
}
