#include "et/backend/c10d_launch.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <algorithm>
#include <array>

#include "et/backend/torch_versions.h"

namespace et {
namespace {

using enum CollectiveKind;
using Tensors = std::vector<at::Tensor>;

c10d::ReduceOp ReduceOpOf(const PreparedComm& call, bool averages) {
  using Op = c10d::ReduceOp;
  // Gloo adds bools as bytes, which would leave values that are neither true nor false.
  if (call.collective.dtype == DType::kBool && call.reduction == Reduction::kSum) return Op::MAX;
  const std::array in_order_of_reduction = {
      Op::SUM, averages ? Op::AVG : Op::SUM, Op::PRODUCT, Op::MIN, Op::MAX, Op::BAND, Op::BOR,
      Op::BXOR};
  return in_order_of_reduction.at(static_cast<std::size_t>(call.reduction));
}

// Converts to the options of any of c10d's collectives.
struct CallOptions {
  template <typename Options>
  operator Options() const {  // NOLINT(google-explicit-constructor)
    Options options;
    options.asyncOp = is_async;
    if constexpr (requires { options.reduceOp; }) options.reduceOp = reduction;
    if constexpr (requires { options.rootRank; }) options.rootRank = root;
    return options;
  }

  c10d::ReduceOp reduction;
  int root = 0;
  bool is_async = true;
};

}  // namespace

std::map<int, C10dGroup> CreateOwnGroups(const GroupFactory& create, std::span<const Group> groups,
                                         int rank) {
  std::map<int, C10dGroup> own_groups;
  for (int number = 0; number < std::ssize(groups); ++number) {
    const std::vector<int>& members = groups[number].members;
    const auto own = std::ranges::find(members, rank);
    if (own == members.end()) continue;
    own_groups[number] = create(number, groups[number], static_cast<int>(own - members.begin()));
  }
  return own_groups;
}

bool IsPlainReduction(const PreparedComm& call) {
  if (!Reduces(call.collective.kind)) return true;
  using enum DType;
  constexpr std::array kReducible = {kFloat16, kBFloat16, kFloat32, kFloat64, kUInt8,
                                     kInt8,    kInt32,    kInt64,   kBool};
  const auto is_reducible = [&](DType dtype) {
    return std::ranges::count(kReducible, dtype) > 0 &&
           (call.reduction != Reduction::kAvg || IsFloat(dtype));
  };
  // A sum of bools is launched as MAX, which would be wrong for the call's other dtypes.
  const std::vector<DType>& mixed = call.collective.mixed_dtypes;
  return is_reducible(call.collective.dtype) && std::ranges::all_of(mixed, is_reducible) &&
         std::ranges::count(mixed, kBool) == 0;
}

template <typename AnyGroup>
C10dWork StartCall(AnyGroup& group, const PreparedComm& call, IoTensors flat, bool is_nccl) {
  const Collective& collective = call.collective;
  Tensors& in = flat.inputs;
  Tensors& out = flat.outputs;
  const std::int64_t item_size = in.empty() ? 0 : in.front().element_size();
  // A call that does not reduce sends its data as bytes, so that any dtype works.
  for (Tensors* side : {&in, &out}) {
    if (!Reduces(collective.kind)) std::ranges::transform(*side, side->begin(), AsBytes);
  }
  const CallOptions options{ReduceOpOf(call, /*averages=*/is_nccl), collective.root.value_or(0),
                            !is_nccl || !call.blocks};
  const bool is_root = collective.root == call.group_rank();
  std::vector<Tensors> lists;
  // There is no default case, so that a new kind fails to compile until it is handled here.
  switch (collective.kind) {
    case kAllReduce:
    case kAllReduceCoalesced:
      return in.size() == 1 ? group.allreduce(in, options) : group.allreduce_coalesced(in, options);
    case kBroadcast:
      return group.broadcast(in, options);
    case kReduce:
      return group.reduce(in, options);
    case kAllGather:
      lists = {out};
      return group.allgather(lists, in, options);
    case kAllGatherCoalesced:
      for (auto first = out.begin(); first != out.end(); first += std::ssize(in)) {
        lists.emplace_back(first, first + std::ssize(in));
      }
      return group.allgather_coalesced(lists, in, options);
    case kAllGatherIntoTensor:
    case kAllGatherIntoTensorCoalesced:
      return in.size() == 1 ? group.ET_ALL_GATHER_SINGLE(out.front(), in.front(), options)
                            : group.ET_ALL_GATHER_SINGLE_COALESCED(out, in, options);
    case kGather:
      if (is_root) lists = {out.size() == 1 ? out.front().tensor_split(call.group_size()) : out};
      return group.gather(lists, in, options);
    case kScatter:
      if (is_root) lists = {in};
      return group.scatter(out, lists, options);
    case kReduceScatter:
      lists = {in};
      return group.reduce_scatter(out, lists, options);
    case kReduceScatterTensor:
      return group.ET_REDUCE_SCATTER_SINGLE(out.front(), in.front(), options);
    case kReduceScatterTensorCoalesced:
      return group.ET_REDUCE_SCATTER_SINGLE_COALESCED(out, in, options);
    case kAllToAll:
      return group.alltoall(out, in, options);
    case kAllToAllSingle: {
      std::array counts = {call.receive_counts, call.send_counts};
      for (std::vector<std::int64_t>& side : counts) {
        for (std::int64_t& count : side) count *= item_size;
      }
      return group.ET_ALL_TO_ALL_SINGLE(out.front(), in.front(), counts[0], counts[1], options);
    }
    case kSend:
      return group.send(in, collective.peer.value_or(0), collective.tag);
    case kRecv:
    case kRecvAnySource:
      return group.recv(out, collective.peer.value_or(0), collective.tag);
    case kBarrier:
    case kMonitoredBarrier:
      break;
  }
  return group.barrier();
}

template C10dWork StartCall(c10d::Backend&, const PreparedComm&, IoTensors, bool);
template C10dWork StartCall(c10d::ProcessGroup&, const PreparedComm&, IoTensors, bool);

}  // namespace et
