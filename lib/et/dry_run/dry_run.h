#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "et/job/caching_allocator.h"
#include "et/record/job_host.h"

// These functions turn the process into one rank of a dry run. Their changes cannot be undone, and
// each `host` must outlive all threads.
namespace et::dry_run {

// Makes each kernel with a large input or output (see IsLarge) allocate its outputs without
// computing them. Call this inside a FakeTensorMode.
void SkipLargeKernels(JobHost& host);

// Calls `action` before each kernel, until it returns true.
void BeforeKernels(std::function<bool()> action);

// Replaces the c10d backends with an exchange of messages through the MessageLog in `log`.
// The ranks also share there what they know of shapes.
void StandInForBackends(int rank, const std::filesystem::path& log, JobHost& host);
// Makes a group refuse tensors that are not contiguous. Without `checks_all` it accepts those that
// ProcessGroupNCCL does, in lists and in a reduce-scatter.
void UseNcclChecks(const std::string& group, bool checks_all);
// Tells the scheduler how many steps this rank has ended, and where it is.
void ReportPosition(int steps, const std::string& place);
void ReportExit();
void AwaitOtherRanks();  // Returns once they have all begun.

// Emulates `count` CUDA devices, with streams and events, without ever calling the CUDA driver. The
// first `count` generators that are made afterwards become their default ones.
void StandInForGpus(int count);
// Sets whether PyTorch reports that CUDA is available.
void ShowGpus(bool are_shown);

// What the choice of an attention kernel depends on, besides the call and PyTorch's switches.
struct AttentionRules {
  int major_capability = 8;
  bool has_general_kernels =
      false;  // They take inputs without a batch, and all take grouped heads.
};
// Makes attention and batch norms choose the kernels that they would on a GPU.
void ChooseKernelsAsOnGpus(const AttentionRules& rules);

struct CublasWorkspace {
  std::size_t bytes = 0;
  bool is_kept = false;  // For each thread and stream. Otherwise each product allocates it anew.
};
void SetGpuCapacity(std::int64_t bytes, CublasWorkspace workspace, bool reuses_newest,
                    JobHost& host);
void WithGpuBooks(int gpu, const std::function<void(CachingAllocator&)>& action);
// The fullest GPU of the process, since it began. The job cannot reset these.
struct GpuMemoryUse {
  int gpu = 0;
  std::int64_t peak_allocated = 0;
  std::int64_t peak_reserved = 0;
  SourceLocation source;  // Of the last tensor that raised the allocated peak by a hundredth.
};
GpuMemoryUse GpuMemoryUseSoFar();
// While this is set, the thread's new tensors are not booked: a fused kernel has them in registers.
void SetFused(bool is_fused);
// Begins the capture of a CUDA graph in this private pool, or ends it if `pool` is 0.
void SetCapturingPool(std::int64_t pool);

// These take the addresses of TensorImpls. The first logs Python's read of unknown values.
void NoteReadOf(std::uintptr_t tensor);
bool IsUnknownAt(std::uintptr_t tensor);
// See history.h. Empty if nothing is known of the tensor, or if it is as a collective left it.
std::optional<std::uint64_t> HistoryAt(std::uintptr_t tensor);
// The history of a tensor that went where the dry run cannot follow, and of all that is made of it.
inline constexpr std::uint64_t kLostHistory = 3;
void ForgetValuesOf(const std::vector<std::uintptr_t>& tensors);
// Resizes the StorageImpl at this address. Copies only as much as the largest computed tensor has.
void ResizeStorage(std::uintptr_t storage, std::size_t bytes);

}  // namespace et::dry_run
