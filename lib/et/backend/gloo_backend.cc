#include "et/backend/gloo_backend.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "et/backend/byte_exchange.h"
#include "et/backend/flat_tensors.h"
#include "et/backend/gloo_group.h"
#include "et/backend/self_transfers.h"
#include "et/base/text.h"

namespace et {
namespace {

using enum CollectiveKind;
using Tensors = std::vector<at::Tensor>;
using Handle = c10::intrusive_ptr<c10d::Work>;

// Gloo throws types of its own, and c10's carry a backtrace after their first line.
template <typename Action>
auto Guarded(const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& error) {
    return TraceError(std::string(FirstLine(error.what())));
  }
}

class GlooWork : public Work {
 public:
  GlooWork(std::vector<Handle> handles, std::function<void()> finish)
      : handles_(std::move(handles)), finish_(std::move(finish)) {}

  Status Wait() override {
    return Guarded([&] {
      for (const Handle& handle : handles_) handle->wait();
      finish_();
      return Ok();
    });
  }

 private:
  std::vector<Handle> handles_;
  std::function<void()> finish_;
};

std::unique_ptr<Work> MakeWork(std::vector<Handle> handles, std::function<void()> finish) {
  return std::make_unique<GlooWork>(std::move(handles), std::move(finish));
}

bool IsUneven(const std::vector<std::int64_t>& sizes) {
  return std::ranges::adjacent_find(sizes, std::not_equal_to()) != sizes.end();
}

// Decided from what all members share, so that they decide alike. One rank cannot know whether a
// list all-to-all is even on the others.
bool GlooLacks(const PreparedComm& call) {
  const Collective& collective = call.collective;
  if (collective.kind == kAllToAll) return true;
  if ((collective.kind == kAllGather || collective.kind == kReduceScatter) &&
      IsUneven(SharedSizes(collective))) {
    return true;
  }
  if (!Reduces(collective.kind)) return false;
  using enum DType;
  constexpr std::array kReducible = {kFloat16, kBFloat16, kFloat32, kFloat64, kUInt8,
                                     kInt8,    kInt32,    kInt64,   kBool};
  return std::ranges::count(kReducible, collective.dtype) == 0 ||
         (call.reduction == Reduction::kAvg && !IsFloat(collective.dtype));
}

template <typename Options>
Options Reducing(const PreparedComm& call) {
  using Op = c10d::ReduceOp;
  // In the order of Reduction. An average is a sum that is divided afterwards.
  constexpr std::array kOps = {Op::SUM, Op::SUM,  Op::PRODUCT, Op::MIN,
                               Op::MAX, Op::BAND, Op::BOR,     Op::BXOR};
  Options options;
  options.reduceOp = kOps.at(static_cast<std::size_t>(call.reduction));
  // Gloo adds bools as bytes, which would leave values that are neither true nor false.
  if (call.collective.dtype == DType::kBool && options.reduceOp == Op::SUM) {
    options.reduceOp = Op::MAX;
  }
  return options;
}

template <typename Options>
Options Rooted(const PreparedComm& call, Options options = {}) {
  options.rootRank = call.collective.root.value_or(0);
  return options;
}

Handle StartReduction(c10d::Backend& group, const PreparedComm& call, Tensors in, Tensors out) {
  std::vector<Tensors> lists = {in};
  switch (call.collective.kind) {
    case kReduce:
      return group.reduce(in, Rooted(call, Reducing<c10d::ReduceOptions>(call)));
    case kReduceScatter:
      return group.reduce_scatter(out, lists, Reducing<c10d::ReduceScatterOptions>(call));
    case kReduceScatterTensor:
    case kReduceScatterTensorCoalesced:
      return group.reduce_scatter_tensor_coalesced(out, in,
                                                   Reducing<c10d::ReduceScatterOptions>(call));
    default:
      return in.size() == 1
                 ? group.allreduce(in, Reducing<c10d::AllreduceOptions>(call))
                 : group.allreduce_coalesced(in, Reducing<c10d::AllreduceCoalescedOptions>(call));
  }
}

// Data that is only moved goes as bytes, so that its type does not matter.
Handle StartMove(c10d::Backend& group, const PreparedComm& call, Tensors in, Tensors out) {
  const std::int64_t item_size = (in.empty() ? out : in).front().element_size();
  for (Tensors* side : {&in, &out}) std::ranges::transform(*side, side->begin(), AsBytes);
  const Collective& collective = call.collective;
  std::vector<Tensors> lists;
  const bool is_root = collective.root == call.seat.position;
  switch (collective.kind) {
    case kSend:
      return group.send(in, collective.peer.value_or(0), collective.tag);
    case kRecv:
    case kRecvAnySource:
      return group.recv(out, collective.peer.value_or(0), collective.tag);
    case kBroadcast:
      return group.broadcast(in, Rooted<c10d::BroadcastOptions>(call));
    case kGather:
      if (is_root) lists.push_back(out);
      return group.gather(lists, in, Rooted<c10d::GatherOptions>(call));
    case kScatter:
      if (is_root) lists.push_back(in);
      return group.scatter(out, lists, Rooted<c10d::ScatterOptions>(call));
    case kAllGather:
      lists.push_back(out);
      return group.allgather(lists, in);
    case kAllGatherCoalesced:
      for (auto first = out.begin(); first != out.end(); first += std::ssize(in)) {
        lists.emplace_back(first, first + std::ssize(in));
      }
      return group.allgather_coalesced(lists, in);
    case kAllToAllSingle: {
      std::array counts = {call.receive_counts, call.send_counts};
      for (std::vector<std::int64_t>& side : counts) {
        for (std::int64_t& count : side) count *= item_size;
      }
      return group.alltoall_base(out.front(), in.front(), counts[0], counts[1]);
    }
    default:
      return in.size() == 1 ? group._allgather_base(out.front(), in.front())
                            : group.allgather_into_tensor_coalesced(out, in);
  }
}

class GlooBackend : public CommBackend {
 public:
  explicit GlooBackend(const Rendezvous& rendezvous) : rendezvous_(rendezvous) {}

  std::string Name() const override { return "Gloo"; }

  Status CreateGroups(std::span<const Group> groups) override {
    return Guarded([&] {
      const GroupFactory create = MakeGlooGroupFactory(rendezvous_);
      for (int number = 0; number < std::ssize(groups); ++number) {
        const std::vector<int>& members = groups[number].members;
        const auto own = std::ranges::find(members, rendezvous_.identity().rank);
        if (own == members.end()) continue;
        groups_[number] = create(
            number, {static_cast<int>(own - members.begin()), static_cast<int>(members.size())});
      }
      return Ok();
    });
  }

  Result<std::unique_ptr<Work>> Launch(const PreparedComm& call,
                                       const IoTensors& tensors) override {
    return Guarded([&]() -> Result<std::unique_ptr<Work>> {
      return Start(*groups_.at(call.group), call, tensors);
    });
  }

 private:
  Result<std::unique_ptr<Work>> Start(c10d::Backend& group, const PreparedComm& call,
                                      const IoTensors& tensors) {
    const CollectiveKind kind = call.collective.kind;
    if (IsBarrier(kind)) return MakeWork({group.barrier()}, [] {});
    if (kind == kAllReduce && tensors.inputs.front().is_sparse()) {
      Tensors sparse = tensors.inputs;
      return MakeWork({group.allreduce(sparse)}, [] {});
    }
    const FlatTensors flat(tensors);
    if (call.collective.peer == call.seat.position) {
      if (const Status posted = self_transfers_.Post(call, flat); !posted.ok()) {
        return posted.error();
      }
      return MakeWork({}, [] {});
    }
    if (GlooLacks(call)) {
      ByteExchange exchange(call, flat);
      const Handle handle = group.alltoall_base(exchange.received, exchange.sent,
                                                exchange.received_bytes, exchange.sent_bytes);
      return MakeWork({handle}, [=] {
        exchange.Finish(call, flat);
        flat.CopyBack();
      });
    }
    const Handle handle =
        (Reduces(kind) ? StartReduction : StartMove)(group, call, flat.inputs(), flat.outputs());
    const int divisor =
        Reduces(kind) && call.reduction == Reduction::kAvg ? call.seat.group_size : 1;
    return MakeWork({handle}, [=] {
      for (const at::Tensor& output : divisor > 1 ? flat.outputs() : Tensors()) {
        output.div_(divisor);
      }
      if (kind != kSend) flat.CopyBack();
    });
  }

  const Rendezvous& rendezvous_;
  std::map<int, c10::intrusive_ptr<c10d::Backend>> groups_;
  SelfTransfers self_transfers_;
};

}  // namespace

std::unique_ptr<CommBackend> MakeGlooBackend(const Rendezvous& rendezvous) {
  return std::make_unique<GlooBackend>(rendezvous);
}

}  // namespace et
