#include "et/dry_run/gpu_memory.h"

#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/env.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "et/base/text.h"
#include "et/dry_run/dry_run.h"
#include "et/dry_run/memory.h"
#include "et/record/recorder.h"

namespace et::dry_run {
namespace {

struct GpuBlock {
  void* data = nullptr;
  std::size_t bytes = 0;
  c10::DeviceIndex gpu = 0;
  std::optional<std::int64_t> address;  // In the books.
  std::atomic<bool> is_used = false;
};

// A script may set this until it first uses a GPU.
bool AsksForExpandableSegments() {
  std::string settings = c10::utils::get_env("PYTORCH_CUDA_ALLOC_CONF")
                             .value_or(c10::utils::get_env("PYTORCH_ALLOC_CONF").value_or(""));
  std::erase(settings, ' ');
  return Contains(settings, "expandable_segments:True");
}

struct GpuBooks {
  CachingAllocator& Of(int gpu) {
    if (!by_gpu.contains(gpu)) by_gpu.try_emplace(gpu, capacity, AsksForExpandableSegments(), ties);
    return by_gpu.at(gpu);
  }

  std::mutex lock;
  JobHost* host = nullptr;
  std::int64_t capacity = 0;
  CublasWorkspace workspace;
  CachingAllocator::Ties ties = CachingAllocator::Ties::kOldest;
  std::map<int, CachingAllocator> by_gpu;
  std::unordered_map<std::size_t, std::vector<void*>> unused;  // Freed, and still all zeros.
  GpuMemoryUse use;
  std::int64_t located_peak = 0;
  std::atomic<std::int64_t> capturing_pool = 0;
};

thread_local bool is_in_fused_kernel = false;

GpuBooks& Books() {
  static auto* const books = new GpuBooks;  // Threads outlive static destructors.
  return *books;
}

void FreeOnGpu(void* context) {
  const std::unique_ptr<GpuBlock> block(static_cast<GpuBlock*>(context));
  constexpr std::size_t kMostSizes = 4096;  // A process may have only some 65,000 mappings.
  GpuBooks& books = Books();
  const std::scoped_lock lock(books.lock);
  if (block->address) books.Of(block->gpu).Free(*block->address);
  if (!block->is_used &&
      (books.unused.size() < kMostSizes || books.unused.contains(block->bytes))) {
    books.unused[block->bytes].push_back(block->data);
  } else {
    UnbackedAllocator()->raw_deallocate(block->data);
  }
}

class BookedAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    const auto* const gpus = c10::impl::getDeviceGuardImpl(c10::kCUDA);
    const c10::Device gpu = gpus->getDevice();
    if (bytes == 0) return {nullptr, gpu};
    auto block = std::make_unique<GpuBlock>(TakeAddresses(bytes), bytes, gpu.index());
    if (!is_in_fused_kernel && Book(*block, gpus->getStream(gpu).id())) LocatePeak();
    void* const data = block->data;
    return {data, block.release(), FreeOnGpu, gpu};
  }

  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  static void* TakeAddresses(std::size_t bytes) {
    const std::scoped_lock lock(Books().lock);
    const auto found = Books().unused.find(bytes);
    if (found == Books().unused.end() || found->second.empty()) {
      return UnbackedAllocator()->raw_allocate(bytes);
    }
    void* const data = found->second.back();
    found->second.pop_back();
    return data;
  }

  // Returns true if the block raises the peak enough to be worth a walk of Python's stack.
  static bool Book(GpuBlock& block, std::int64_t stream) {
    GpuBooks& books = Books();
    const std::scoped_lock lock(books.lock);
    CachingAllocator& own = books.Of(block.gpu);
    const std::int64_t pool = stream != 0 ? books.capturing_pool.load() : 0;
    block.address = own.Allocate({static_cast<std::int64_t>(block.bytes), stream, pool});
    const CachingAllocator::Statistics& now = own.statistics();
    GpuMemoryUse& use = books.use;
    if (now.allocated_bytes[0].current > use.peak_allocated) {
      use.gpu = static_cast<unsigned char>(block.gpu);
    }
    use.peak_allocated = std::max(use.peak_allocated, now.allocated_bytes[0].current);
    use.peak_reserved = std::max(use.peak_reserved, now.reserved_bytes[0].current);
    const std::int64_t margin = books.located_peak / 100;
    if (use.peak_allocated <= books.located_peak + margin) {
      // A backward pass has lines only in the recorded step, which may come near the peak again.
      return use.source.file.empty() &&
             now.allocated_bytes[0].current >= books.located_peak - margin;
    }
    books.located_peak = use.peak_allocated;
    return true;
  }

  static void LocatePeak() {
    const SourceLocation* const location =
        Books().host->Locate(recorder::ForwardLocation()).location;
    const std::scoped_lock lock(Books().lock);
    Books().use.source = location != nullptr ? *location : SourceLocation();
  }
};

}  // namespace

c10::Allocator* GpuAllocator() {
  static auto* const allocator = new BookedAllocator;
  return allocator;
}

void NoteUseOf(const c10::StorageImpl& storage) {
  if (auto* const block = storage.data_ptr().cast_context<GpuBlock>(FreeOnGpu)) {
    block->is_used = true;
  }
}

bool WasUsed(const c10::StorageImpl& storage) {
  const auto* const block = storage.data_ptr().cast_context<GpuBlock>(FreeOnGpu);
  return block == nullptr || block->is_used;
}

void TakeCublasWorkspace(c10::Device gpu) {
  thread_local std::set<std::pair<c10::DeviceIndex, c10::StreamId>> streams;
  const c10::DeviceGuard on_device(gpu);
  const c10::Stream stream = c10::impl::getDeviceGuardImpl(c10::kCUDA)->getStream(gpu);
  const auto [bytes, is_kept] = Books().workspace;
  if (is_kept && !streams.emplace(stream.device_index(), stream.id()).second) return;
  c10::DataPtr workspace = GpuAllocator()->allocate(bytes);
  if (is_kept) std::ignore = workspace.release_context();
}

void SetGpuCapacity(std::int64_t bytes, CublasWorkspace workspace, bool reuses_newest,
                    JobHost& host) {
  if (reuses_newest) Books().ties = CachingAllocator::Ties::kNewest;
  Books().workspace = workspace;
  Books().capacity = bytes;
  Books().host = &host;
}

void WithGpuBooks(int gpu, const std::function<void(CachingAllocator&)>& action) {
  const std::scoped_lock lock(Books().lock);
  action(Books().Of(gpu));
}

GpuMemoryUse GpuMemoryUseSoFar() {
  const std::scoped_lock lock(Books().lock);
  return Books().use;
}

void SetFused(bool is_fused) { is_in_fused_kernel = is_fused; }

void SetCapturingPool(std::int64_t pool) { Books().capturing_pool = pool; }

// Autograd's threads and streams that joined the capture are captured too. A data loader's thread
// is not, and it stays on the default stream, which can never be captured.
bool IsCapturing() {
  if (Books().capturing_pool == 0) return false;
  const auto* const gpus = c10::impl::getDeviceGuardImpl(c10::kCUDA);
  return gpus->getStream(gpus->getDevice()).id() != 0;
}

}  // namespace et::dry_run
