// CUPTI's activity records, from which PyTorch's own profiler writes a Kineto trace.

#include <cupti.h>
#include <pthread.h>

#include <cmath>
#include <cstring>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "gpu.h"

using et::standin::Activity;
using et::standin::Gpu;

namespace {

constexpr size_t kRecordBytes = 256;  // All are given one size, so that the next is easy to find.
constexpr uint32_t kFirstStream = 7;  // As a real default stream is numbered.

struct Call {
  Activity activity;
  double host_us = 0;
  uint32_t thread = 0;
  uint32_t correlation = 0;
};

class Profiler {
 public:
  void Enable(CUpti_ActivityKind kind) {
    kinds_.insert(kind);
    if (kind != CUPTI_ACTIVITY_KIND_RUNTIME) return;
    origin_us_ = Gpu::RealMicroseconds();
    origin_ticks_ = clock();
    Gpu::Get().Observe([this](const Activity& activity) {
      const std::scoped_lock lock(mutex_);
      TakeBuffer();  // Kineto flushes only if it has given one out.
      calls_.push_back({activity, Gpu::RealMicroseconds(), static_cast<uint32_t>(pthread_self()),
                        ++correlation_});
    });
  }

  void Flush() {
    std::unique_lock lock(mutex_);
    const std::vector<Call> calls = std::exchange(calls_, {});
    lock.unlock();
    if (calls.empty()) return;
    ticks_per_us_ =
        static_cast<double>(clock() - origin_ticks_) / (Gpu::RealMicroseconds() - origin_us_);
    for (const Call& call : calls) Add(call);
    HandOver();
  }

  CUpti_TimestampCallbackFunc clock = []() -> uint64_t {
    return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  };
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;

 private:
  uint64_t Ticks(double us) const {
    return origin_ticks_ + std::llround((us - origin_us_) * ticks_per_us_);
  }

  void TakeBuffer() {
    if (buffer_ != nullptr) return;
    size_t most_records = 0;
    request(&buffer_, &size_, &most_records);
    used_ = 0;
  }

  void HandOver() {
    if (buffer_ != nullptr) complete(nullptr, 0, std::exchange(buffer_, nullptr), size_, used_);
  }

  template <typename Record>
  Record& New(CUpti_ActivityKind kind, const Call& call) {
    static_assert(sizeof(Record) <= kRecordBytes);
    if (used_ + kRecordBytes > size_) HandOver();
    TakeBuffer();
    auto& record = *new (buffer_ + std::exchange(used_, used_ + kRecordBytes)) Record{};
    record.kind = kind;
    record.correlationId = call.correlation;
    if constexpr (requires { record.streamId; }) {
      record.streamId = kFirstStream + call.activity.stream;
    }
    if constexpr (requires { record.start; }) {
      const bool is_work =
          kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == CUPTI_ACTIVITY_KIND_MEMCPY;
      record.start = Ticks(is_work ? call.activity.start_us : call.host_us);
      record.end = Ticks(is_work ? call.activity.end_us : call.host_us) + 1;
    }
    return record;
  }

  void Add(const Call& call) {
    const Activity& activity = call.activity;
    auto& api = New<CUpti_ActivityAPI>(CUPTI_ACTIVITY_KIND_RUNTIME, call);
    api.threadId = call.thread;
    if (activity.kind == Activity::Kind::kKernel) {
      api.cbid = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
      auto& kernel = New<CUpti_ActivityKernel4>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, call);
      kernel.name = names_.insert(activity.name).first->c_str();
      kernel.gridX = kernel.gridY = kernel.gridZ = kernel.blockX = kernel.blockY = kernel.blockZ =
          1;
    } else if (activity.kind == Activity::Kind::kCopy) {
      api.cbid = CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020;
      New<CUpti_ActivityMemcpy>(CUPTI_ACTIVITY_KIND_MEMCPY, call);
    } else if (activity.kind == Activity::Kind::kRecord) {
      api.cbid = CUPTI_RUNTIME_TRACE_CBID_cudaEventRecord_v3020;
      if (!kinds_.contains(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION)) return;
      auto& event = New<CUpti_ActivityCudaEvent2>(CUPTI_ACTIVITY_KIND_CUDA_EVENT, call);
      event.eventId = activity.event;
      event.deviceTimestamp = Ticks(activity.start_us);
    } else {
      api.cbid = CUPTI_RUNTIME_TRACE_CBID_cudaStreamWaitEvent_v3020;
      if (!kinds_.contains(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION)) return;
      auto& wait = New<CUpti_ActivitySynchronization>(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, call);
      wait.type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT;
      wait.cudaEventId = activity.event;
    }
  }

  std::mutex mutex_;
  std::set<CUpti_ActivityKind> kinds_;
  std::vector<Call> calls_;
  std::set<std::string> names_;
  uint32_t correlation_ = 0;
  double origin_us_ = 0;
  uint64_t origin_ticks_ = 0;
  double ticks_per_us_ = 0;
  uint8_t* buffer_ = nullptr;
  size_t size_ = 0;
  size_t used_ = 0;
};

Profiler& TheProfiler() {
  static auto* const profiler = new Profiler;
  return *profiler;
}

}  // namespace

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  TheProfiler().request = request;
  TheProfiler().complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  TheProfiler().clock = clock;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  TheProfiler().Enable(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind /*kind*/) {
  Gpu::Get().Observe(nullptr);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t /*flags*/) {
  TheProfiler().Flush();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  uint8_t* const next =
      *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + kRecordBytes;
  if (next >= buffer + bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

// Without a driver, CUPTI's own forms of these recurse until the stack is full.
CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = "an error of the stand-ins";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain /*domain*/, uint32_t id, const char** name) {
  *name = "cudaLaunchKernel";
  if (id == CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020) *name = "cudaMemcpyAsync";
  if (id == CUPTI_RUNTIME_TRACE_CBID_cudaEventRecord_v3020) *name = "cudaEventRecord";
  if (id == CUPTI_RUNTIME_TRACE_CBID_cudaStreamWaitEvent_v3020) *name = "cudaStreamWaitEvent";
  return CUPTI_SUCCESS;
}
