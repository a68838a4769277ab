// The capture of CUDA graphs. A graph is only the time that its work takes at each
// launch. The runtime's header is left out, since these calls differ between its versions.

#include "gpu.h"

using et::standin::Gpu;

ET_SUCCEEDS(cudaGraphDestroy)
ET_SUCCEEDS(cudaGraphExecDestroy)
ET_SUCCEEDS(cudaGraphRetainUserObject)
ET_SUCCEEDS(cudaUserObjectCreate)
ET_SUCCEEDS(cudaUserObjectRelease)
ET_SUCCEEDS(cudaThreadExchangeStreamCaptureMode)

extern "C" {

int cudaStreamBeginCapture(void* stream) {
  Gpu::Get().BeginCapture(stream);
  return 0;
}

int cudaStreamEndCapture(void* /*stream*/, void** graph) {
  constexpr int kCaptureInvalidated = 901;
  const std::optional<double> us = Gpu::Get().EndCapture();
  *graph = new double(us.value_or(0));
  return us ? 0 : kCaptureInvalidated;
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

int cudaGraphLaunch(void* executable, void* stream) {
  Gpu::Get().LaunchGraph(stream, *static_cast<double*>(executable));
  return 0;
}

}  // extern "C"
