#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "et/base/finding.h"
#include "et/plan/plan.h"

namespace et {

// What a rank's process takes before it holds a tensor: LibTorch, its threads, the plan.
inline constexpr std::int64_t kProcessBytes = std::int64_t{160} << 20;

// The memory that new processes can take, within the limits of this one's control group. `root`
// is where /proc and /sys are.
std::int64_t AvailableMemory(const std::filesystem::path& root = "/");

// That, less what the machine needs to stay responsive.
std::int64_t SpareMemory();

std::int64_t PeakResidentBytes();

// What a process holds that is not a file's; 0 once it has ended.
std::int64_t AnonymousBytes(int process);

// REPLAY-009 if processes with these costs do not fit in `available` bytes together.
std::optional<Finding> CheckMemory(std::span<const Cost> costs, std::int64_t available);

}  // namespace et
