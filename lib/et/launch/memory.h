#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "et/base/finding.h"
#include "et/plan/plan.h"

namespace et {

// The memory that a rank's process uses apart from tensors: LibTorch, its threads and the plan.
inline constexpr std::int64_t kProcessBytes = std::int64_t{160} << 20;

// The bytes that new processes can allocate, within the limits of this process's cgroup. `root` is
// the folder that holds proc and sys.
std::int64_t AvailableMemory(const std::filesystem::path& root = "/");

// AvailableMemory minus a reserve that keeps the machine responsive.
std::int64_t SpareMemory();

std::int64_t PeakResidentBytes();

// The resident anonymous (not file-backed) memory of `process`; 0 once the process has exited.
std::int64_t AnonymousBytes(int process);

// Returns a REPLAY-009 finding if ranks with these costs do not fit in `available` bytes together.
std::optional<Finding> CheckMemory(std::span<const Cost> costs, std::int64_t available);

}  // namespace et
