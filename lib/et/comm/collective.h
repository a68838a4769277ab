#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/fact.h"
#include "et/base/finding.h"
#include "et/ops/collective_info.h"
#include "et/trace/dtype.h"

namespace et {

enum class Reduction : std::uint8_t { kSum, kAvg, kProduct, kMin, kMax, kBitAnd, kBitOr, kBitXor };

std::string_view ToString(Reduction reduction);
std::optional<Reduction> ParseReduction(std::string_view name);

// What the trace records about a call's process group. For a Gloo call it records nothing.
struct RecordedGroup {
  std::string name;
  std::int64_t address = 0;  // The group's pointer in old NCCL records; differs between ranks.
  std::optional<int> size;
  std::optional<int> start;  // The members are global ranks start, start + stride, ...
  std::optional<int> stride;
  std::optional<int> own_position;
  bool is_default = false;  // The group of all ranks.

  bool operator==(const RecordedGroup&) const = default;
};

// Whether a call had ended when the recording stopped. Only Gloo records this.
enum class CallState : std::uint8_t {
  kUnknown,
  kEnded,
  kInFlight,  // Begun but not ended.
  kBlocked,   // In flight, and the rank was waiting for it.
};

// The kind of data parallelism that a call serves, guessed from the operators around it.
enum class Parallelism : std::uint8_t { kUnknown, kReplicatedData, kShardedData };

// One collective, send or receive on one rank. `root` and `peer` are ranks within the group.
struct Collective {
  NodeId node = 0;
  CollectiveKind kind = CollectiveKind::kBarrier;
  DType dtype = DType::kUndefined;     // The dtype of the first tensor.
  std::vector<DType> mixed_dtypes;     // One per input and output pair. Empty if all are equal.
  std::vector<std::int64_t> in_numel;  // One per tensor, with nested lists flattened.
  std::vector<std::int64_t> out_numel;
  // For all_to_all_single: the split sizes along dim 0 (empty if even), and each tensor's size(0).
  std::vector<std::int64_t> in_splits;
  std::vector<std::int64_t> out_splits;
  std::int64_t in_rows = 0;
  std::int64_t out_rows = 0;
  std::optional<int> root;
  std::optional<int> peer;
  int tag = 0;
  std::optional<Reduction> reduction;  // Only functional collectives and notes record it.
  RecordedGroup group;
  bool is_from_nccl = false;  // The call has a record_param_comms node.
  // Set by the planner, not by the trace. `waited_after` is how many calls the rank has issued when
  // it waits for this call. Sends and receives that were launched together share a `batch`.
  int waited_after = 0;
  std::optional<int> batch;

  CallState state = CallState::kUnknown;
  Parallelism parallelism = Parallelism::kUnknown;

  bool operator==(const Collective&) const = default;

  Fact<Reduction> ReductionToRun() const {
    return {reduction.value_or(Reduction::kSum), reduction ? Source::kRecorded : Source::kAssumed};
  }
  // Pass the inputs' dtypes, or the outputs' if there is no input. Set `kind` first.
  void SetDTypes(std::vector<DType> dtypes);
  DType DTypeOf(std::size_t tensor) const;
  std::int64_t BytesOf(std::span<const std::int64_t> numel) const;  // Pass in_numel or out_numel.
  std::int64_t Bytes() const;  // The larger of input and output.
};

// The element counts that must be equal on all members of the group. Empty for an all-to-all.
const std::vector<std::int64_t>& SharedSizes(const Collective& collective);

// Returns text such as "all_reduce of float32[256]" or "send of int64[4] to 1".
std::string ToText(const Collective& collective);

// A row of the process group table, which a trace holds in "## process_group:init ##" nodes.
struct DeclaredGroup {
  std::string name;
  std::int64_t address = 0;
  std::vector<int> members;  // Global ranks; empty for the group of all ranks.
  int size = 0;              // 0 if not recorded.
  std::string description;   // Such as mesh_dp.
  bool uses_gloo = false;    // Gloo is its backend for CPU tensors.
};

}  // namespace et
