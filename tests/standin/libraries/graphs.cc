// The capture of CUDA graphs. Captured work takes its time at once, and a graph's launch is one
// kernel. The runtime's header is left out, since these calls differ between its versions.

#include "gpu.h"

using et::standin::Gpu;

ET_SUCCEEDS(cudaGraphDestroy)
ET_SUCCEEDS(cudaGraphExecDestroy)
ET_SUCCEEDS(cudaThreadExchangeStreamCaptureMode)

extern "C" {

int cudaStreamBeginCapture(void* stream) {
  Gpu::Get().BeginCapture(stream);
  return 0;
}

int cudaStreamEndCapture(void* /*stream*/, void** graph) {
  constexpr int kCaptureInvalidated = 901;
  *graph = &Gpu::Get();
  return Gpu::Get().EndCapture() ? 0 : kCaptureInvalidated;
}

int cudaStreamIsCapturing(void* stream, int* status) {
  *status = Gpu::Get().IsCapturing(stream) ? 1 : 0;
  return 0;
}

int cuStreamIsCapturing(void* stream, int* status) { return cudaStreamIsCapturing(stream, status); }

int cudaStreamGetCaptureInfo(void* stream, int* status, unsigned long long* id) {
  if (id != nullptr) *id = 1;
  return cudaStreamIsCapturing(stream, status);
}

int cudaStreamGetCaptureInfo_v2(void* stream, int* status, unsigned long long* id) {
  return cudaStreamGetCaptureInfo(stream, status, id);
}

int cudaGraphGetNodes(void* /*graph*/, void* /*nodes*/, std::size_t* count) {
  *count = 1;
  return 0;
}

int cudaGraphInstantiateWithFlags(void** executable, void* graph) {
  *executable = graph;
  return 0;
}

int cudaGraphLaunch(void* /*executable*/, void* stream) {
  Gpu::Get().Launch(stream, "graph");
  return 0;
}

}  // extern "C"
