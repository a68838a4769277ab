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

// What a record says about its group. Gloo's say nothing.
struct RecordedGroup {
  std::string name;
  std::int64_t address = 0;  // Old NCCL records: a pointer, which differs between ranks.
  std::optional<int> size;
  std::optional<int> start;  // With `stride`, the members as global ranks.
  std::optional<int> stride;
  std::optional<int> own_position;
  bool is_default = false;  // The group of all ranks.

  bool operator==(const RecordedGroup&) const = default;
};

// What the trace shows of a call's end. Only Gloo records one.
enum class CallState : std::uint8_t {
  kUnknown,
  kEnded,
  kInFlight,  // When the recording stopped.
  kBlocked,   // The same, and the rank was waiting for it.
};

// What its place in the job suggests that a call is for.
enum class Parallelism : std::uint8_t { kUnknown, kReplicatedData, kShardedData };

// One call on one rank, whatever recorded it. Ranks are numbered within the group.
struct Collective {
  NodeId node = 0;
  CollectiveKind kind = CollectiveKind::kBarrier;
  DType dtype = DType::kUndefined;     // Of the first tensor.
  std::vector<DType> mixed_dtypes;     // Of each input and its output, if they are not all alike.
  std::vector<std::int64_t> in_numel;  // One entry a tensor, nested lists flattened.
  std::vector<std::int64_t> out_numel;
  // all_to_all_single: rows of dimension 0 for each member (none if even), and in all.
  std::vector<std::int64_t> in_splits;
  std::vector<std::int64_t> out_splits;
  std::int64_t in_rows = 0;
  std::int64_t out_rows = 0;
  std::optional<int> root;
  std::optional<int> peer;
  int tag = 0;
  std::optional<Reduction> reduction;  // Only functional collectives and notes record it.
  RecordedGroup group;
  bool is_from_nccl = false;  // It has a record_param_comms node.
  // Only in a plan's calls: how many calls the rank has issued when it waits for this one, and a
  // number that transfers share if they were launched together.
  int waited_after = 0;
  std::optional<int> batch;

  CallState state = CallState::kUnknown;
  Parallelism parallelism = Parallelism::kUnknown;

  bool operator==(const Collective&) const = default;

  Fact<Reduction> ReductionToRun() const {
    return {reduction.value_or(Reduction::kSum), reduction ? Source::kRecorded : Source::kAssumed};
  }
  // Takes those of the inputs, or of the outputs if there is no input. The kind must be set.
  void SetDTypes(std::vector<DType> dtypes);
  DType DTypeOf(std::size_t tensor) const;
  std::int64_t BytesOf(std::span<const std::int64_t> numel) const;  // Of one of the two sides.
  std::int64_t Bytes() const;  // The larger of input and output.
};

// The sizes on which all members of a collective agree. Empty for an all-to-all.
const std::vector<std::int64_t>& SharedSizes(const Collective& collective);

// "all_reduce of float32[256]", "send of int64[4] to 1".
std::string ToText(const Collective& collective);

// A row of the process group table.
struct DeclaredGroup {
  std::string name;
  std::int64_t address = 0;
  std::vector<int> members;  // Global ranks; empty for the group of all ranks.
  int size = 0;              // 0 if not recorded.
  std::string description;   // Such as mesh_dp.
  bool uses_gloo = false;    // For tensors on the CPU.
};

}  // namespace et
