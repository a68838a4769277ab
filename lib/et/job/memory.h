#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/base/numbers.h"
#include "et/plan/plan.h"
#include "et/program/memory_block.h"

namespace et {

// Tensors of one size that one line of the job made, or that one module owns.
struct MemoryHolder {
  MemoryKind kind = MemoryKind::kOther;
  std::string maker;  // The operator. Empty for what is older than the step.
  std::int64_t bytes_each = 0;
  std::int64_t tensors = 0;
  SourceLocation source;  // Baselines do not store it.

  std::int64_t bytes() const { return SaturatingMultiply(bytes_each, tensors); }
  bool operator==(const MemoryHolder&) const = default;
};

std::int64_t TotalBytes(std::span<const MemoryHolder> holders);

// An allocation or, if negative, a free.
struct MemoryEvent {
  enum class Follows : std::uint8_t { kModel, kBatch, kEarlierBatch };

  std::int64_t bytes = 0;
  Follows follows = Follows::kModel;  // What may decide its size.

  auto operator<=>(const MemoryEvent&) const = default;
};

using BytesOfKinds = std::array<std::int64_t, kMemoryKindNames.size()>;

// The job's live tensors just after an allocation or a free in `node`.
struct MemorySample {
  NodeIndex node = kNoNode;
  BytesOfKinds bytes = {};
};
using MemoryCurve = std::vector<MemorySample>;

// Cuts a curve into at most `parts` parts, and keeps the highest sample of each.
MemoryCurve KeepPeaks(const MemoryCurve& curve, std::size_t parts);

struct IdleParameter {
  std::string name;  // Baselines do not store it.
  std::int64_t elements = 0;

  bool operator==(const IdleParameter&) const = default;
};

// The tensor memory of the job itself, which is not that of its replay.
struct JobMemory {
  // Without notes, a tensor is taken to be freed at its last use, and there are no leaks,
  // parameters or events.
  bool is_noted = false;
  bool knows_owners = false;  // The notes say which tensors are weights, and what the step keeps.
  // These two lists are in the order made.
  std::vector<MemoryHolder> holders;
  std::vector<MemoryHolder> leaks;    // Every step makes these again, and none frees them.
  std::int64_t updated_elements = 0;  // Of the parameters that the step writes.
  std::vector<IdleParameter> idle_parameters;

  // Baselines do not store the rest.
  std::array<std::int64_t, 3> bytes_by_age = {};  // Made before the step, in forward, and later.
  std::vector<MemoryEvent> events;
  std::int64_t reserved_bytes = 0;  // The most that CUDA's allocator would hold, on one stream.
  SourceLocation peak_source;       // The line that makes the last tensor of the peak.
  std::int64_t bystander_bytes =
      0;  // See MemoryBlock. They are part of the peak, and not of `holders`.
  // The line that keeps the largest leak, as `log.append(loss)` or `total += loss` keeps a graph.
  std::optional<SourceLocation> keeper;

  BytesOfKinds BytesByKind() const;
  std::int64_t peak_bytes() const { return SaturatingAdd(TotalBytes(holders), bystander_bytes); }
  std::int64_t idle_elements() const;
  bool operator==(const JobMemory&) const = default;
};

// `gathered` lists the ids of the storages into which sharded weights are gathered. `curve`
// may be null.
JobMemory DescribeMemory(const Plan& plan, const SourceFinder& source_of,
                         std::span<const std::int64_t> gathered, MemoryCurve* curve);

// Joins the holders that have the same kind and line, and sorts them by size. Those of
// several layers get a module such as "layers.*.mlp".
std::vector<MemoryHolder> LargestHolders(std::span<const MemoryHolder> holders);

// Returns the bytes that each allocation leaks, which is 0 for most. Their kinds must be set.
std::vector<std::int64_t> FindLeaks(const Program& program, const NotedMemory& memory);

}  // namespace et
