#include "et/ops/collective_info.h"

namespace et {
namespace {

using Members = Route::Members;
using Part = Route::Part;

// This table is a switch, so that the compiler rejects a kind that has no entry.
constexpr CollectiveInfo EntryOf(CollectiveKind kind) {
  using enum CollectiveKind;
  using enum Members;
  using enum Part;
  switch (kind) {
    case kAllReduce:
      return {.name = "all_reduce",
              .reduces = true,
              .operators = {{{"c10d::allreduce_"}}},
              .has_functional_operator = true,
              .record_names = "allreduce"};
    case kAllReduceCoalesced:
      return {.name = "all_reduce_coalesced",
              .reduces = true,
              .operators = {{{"c10d::allreduce_coalesced_"}}},
              .has_functional_operator = true,
              .record_names = "allreducecoalesced"};
    case kBroadcast:
      return {.name = "broadcast",
              .inputs = {kAllOnRoot},
              .outputs = {kRoot},
              .operators = {{{"c10d::broadcast_"}}},
              .has_functional_operator = true,
              .record_names = "broadcast broadcastoop"};
    case kReduce:
      return {.name = "reduce",
              .inputs = {kRoot},
              .outputs = {kAllOnRoot},
              .reduces = true,
              .operators = {{{"c10d::reduce_"}}},
              .record_names = "reduce reduceoop"};
    case kAllGather:
      return {.name = "all_gather",
              .outputs = {kAll, kTensor},
              .operators = {{{"c10d::allgather_", "input_tensors", "output_tensors"}}},
              .record_names = "allgather"};
    case kAllGatherCoalesced:
      return {.name = "all_gather_coalesced",
              .outputs = {kAll, kTensors},
              .operators = {{{"c10d::allgather_coalesced_", "input_list", "output_lists"}}}};
    case kAllGatherIntoTensor:
      return {.name = "all_gather_into_tensor",
              .outputs = {kAll, kChunk},
              .operators = {{{"c10d::_allgather_base_", "input_tensor", "output_tensor"}}},
              .has_functional_operator = true,
              .record_names = "allgatherbase allgathersingle"};
    case kAllGatherIntoTensorCoalesced:
      return {.name = "all_gather_into_tensor_coalesced",
              .outputs = {kAll, kChunk},
              .may_mix_dtypes = true,
              .operators = {{{"c10d::allgather_into_tensor_coalesced_", "inputs", "outputs"}}},
              .has_functional_operator = true,
              .record_names = "allgatherintotensorcoalesced"};
    case kGather:
      return {.name = "gather",
              .inputs = {kRoot},
              .outputs = {kAllOnRoot, kTensorOrChunk},
              .operators = {{{"c10d::gather_", "input_tensors", "output_tensors"},
                             {"c10d::gather_into_tensor_", "input_tensor", "output_tensor"}}},
              .record_names = "gather gathersingle"};
    case kScatter:
      return {.name = "scatter",
              .inputs = {kAllOnRoot, kTensor},
              .outputs = {kRoot},
              .operators = {{{"c10d::scatter_", "input_tensors", "output_tensors"}}},
              .record_names = "scatter"};
    case kReduceScatter:
      return {.name = "reduce_scatter",
              .inputs = {kAll, kTensor},
              .reduces = true,
              .operators = {{{"c10d::reduce_scatter_", "input_tensors", "output_tensors"}}},
              .record_names = "reducescatter"};
    case kReduceScatterTensor:
      return {.name = "reduce_scatter_tensor",
              .inputs = {kAll, kChunk},
              .reduces = true,
              .operators = {{{"c10d::_reduce_scatter_base_", "input_tensor", "output_tensor"}}},
              .has_functional_operator = true,
              .record_names = "reducescatterbase reducescattersingle"};
    case kReduceScatterTensorCoalesced:
      return {.name = "reduce_scatter_tensor_coalesced",
              .inputs = {kAll, kChunk},
              .reduces = true,
              .may_mix_dtypes = true,
              .operators = {{{"c10d::reduce_scatter_tensor_coalesced_", "inputs", "outputs"}}},
              .has_functional_operator = true,
              .record_names = "reducescattertensorcoalesced"};
    case kAllToAll:
      return {.name = "all_to_all",
              .inputs = {kAll, kTensor},
              .outputs = {kAll, kTensor},
              .operators = {{{"c10d::alltoall_", "input_tensors", "output_tensors"}}},
              .record_names = "alltoall"};
    case kAllToAllSingle:
      return {.name = "all_to_all_single",
              .inputs = {kAll, kSplit},
              .outputs = {kAll, kSplit},
              .operators = {{{"c10d::alltoall_base_", "input", "output"}}},
              .has_functional_operator = true,
              .record_names = "alltoallv alltoallbase"};
    case kBarrier:
      return {.name = "barrier",
              .inputs = {kNone},
              .outputs = {kNone},
              .operators = {{{"c10d::barrier"}}},
              .record_names = "barrier"};
    case kMonitoredBarrier:
      return {.name = "monitored_barrier",
              .inputs = {kNone},
              .outputs = {kNone},
              .operators = {{{"c10d::monitored_barrier_"}}}};
    case kSend:
      return {.name = "send",
              .inputs = {kPeer},
              .outputs = {kNone},
              .operators = {{{"c10d::send"}}},
              .record_names = "send"};
    case kRecv:
      return {.name = "recv",
              .inputs = {kNone},
              .outputs = {kPeer},
              .operators = {{{"c10d::recv_"}}},
              .record_names = "recv"};
    case kRecvAnySource:
      return {.name = "recv_any_source",
              .inputs = {kNone},
              .outputs = {kPeer},
              .operators = {{{"c10d::recv_any_source_"}}}};
  }
  return {};
}

constexpr std::size_t kKindCount = [] {
  std::size_t count = 0;
  while (!EntryOf(static_cast<CollectiveKind>(count)).name.empty()) ++count;
  return count;
}();

template <typename Function>
constexpr auto ForEachKind(const Function& function) {
  std::array<decltype(function(CollectiveKind())), kKindCount> results;
  for (std::size_t i = 0; i < kKindCount; ++i) {
    results[i] = function(static_cast<CollectiveKind>(i));
  }
  return results;
}

constexpr auto kKinds = ForEachKind([](CollectiveKind kind) { return kind; });
constexpr auto kCollectives = ForEachKind(EntryOf);

bool RoutesBy(CollectiveKind kind, Members members) {
  return Describe(kind).inputs.members == members || Describe(kind).outputs.members == members;
}

}  // namespace

const CollectiveInfo& Describe(CollectiveKind kind) {
  return kCollectives.at(static_cast<std::size_t>(kind));
}

std::span<const CollectiveKind> AllCollectiveKinds() { return kKinds; }

bool IsTransfer(CollectiveKind kind) { return RoutesBy(kind, Members::kPeer); }

bool IsBarrier(CollectiveKind kind) { return RoutesBy(kind, Members::kNone) && !IsTransfer(kind); }

bool IsRooted(CollectiveKind kind) { return RoutesBy(kind, Members::kRoot); }

bool IsAllToAll(CollectiveKind kind) {
  return Describe(kind).inputs.part != Part::kWhole && Describe(kind).outputs.part != Part::kWhole;
}

bool IsAllReduce(CollectiveKind kind) {
  return Reduces(kind) && IsInPlace(kind) && !IsRooted(kind);
}

bool IsInPlace(CollectiveKind kind) {
  return Describe(kind).inputs.part == Part::kWhole &&
         Describe(kind).outputs.part == Part::kWhole && !IsBarrier(kind);
}

}  // namespace et
