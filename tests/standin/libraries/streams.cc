// The CUDA runtime's streams and events.

#include <cuda_runtime_api.h>

#include "gpu.h"

using et::standin::Event;
using et::standin::Gpu;

namespace {

Event& EventOf(cudaEvent_t event) { return *reinterpret_cast<Event*>(event); }

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = reinterpret_cast<cudaStream_t>(Gpu::Get().NewStream());
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return cudaStreamCreate(stream);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int priority) {
  *stream = reinterpret_cast<cudaStream_t>(Gpu::Get().NewStream(priority));
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  *priority = Gpu::Get().PriorityOf(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Gpu::Get().IsIdle(stream) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (Gpu::Get().SpoilsCapture(stream)) return cudaErrorStreamCaptureUnsupported;
  Gpu::Get().Synchronize(stream);
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  if (Gpu::Get().SpoilsCapture(std::nullopt)) return cudaErrorStreamCaptureUnsupported;
  Gpu::Get().SynchronizeAll();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  Gpu::Get().Wait(stream, EventOf(event));
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event =
      reinterpret_cast<cudaEvent_t>(Gpu::Get().NewEvent((flags & cudaEventDisableTiming) == 0));
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete &EventOf(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  Gpu::Get().Record(EventOf(event), stream);
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Gpu::Get().HasReached(EventOf(event)) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Gpu::Get().Synchronize(EventOf(event));
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!EventOf(start).is_timed || !EventOf(end).is_timed) return cudaErrorInvalidResourceHandle;
  *milliseconds = static_cast<float>((EventOf(end).position.us - EventOf(start).position.us) / 1e3);
  return cudaEventQuery(end);
}
