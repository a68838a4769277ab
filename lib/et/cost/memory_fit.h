#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "et/cost/machine.h"
#include "et/job/job.h"

namespace et {

// The most that PyTorch's allocator holds on one rank's GPU.
struct GpuPeak {
  int rank = 0;
  std::int64_t allocated_bytes = 0;
  std::int64_t reserved_bytes = 0;
  std::optional<std::int64_t>
      step;               // From 1, if a dry run saw the whole run. Else the recorded one.
  SourceLocation source;  // The line whose tensor makes the peak.
  bool is_exact = false;  // False if the frees are not recorded.
};

// The peak of `job.ranks[index]`. Empty unless it is of a dry run, or the job describes its work.
std::optional<GpuPeak> FindGpuPeak(const Job& job, std::size_t index);

// Whether a job's fullest rank fits on a GPU.
struct MemoryFit {
  enum class Answer : std::uint8_t { kYes, kTight, kNo };

  Answer answer = Answer::kYes;
  GpuPeak peak;
  std::int64_t outside_bytes = 0;  // What CUDA's context and NCCL take outside the allocator.
  std::string gpu;
  std::int64_t capacity = 0;
};

// Empty if the peak or the capacity is unknown. With no `machine`, a dry run is judged for its own.
std::optional<MemoryFit> JudgeFit(const Job& job, const std::optional<Machine>& machine);

// As in "does not fit on h100: rank 0 needs 97.0 GiB of its 79.2 GiB in step 1".
std::string ToText(const MemoryFit& fit);

// Only a machine that the user has named can fail a job.
Findings CheckFit(const Job& job, const std::optional<Machine>& machine);

}  // namespace et
