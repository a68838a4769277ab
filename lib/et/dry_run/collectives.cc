#include <ATen/ops/empty.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <fmt/format.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "et/base/numbers.h"
#include "et/comm/exchanges.h"
#include "et/comm/routing.h"
#include "et/dry_run/dry_run.h"
#include "et/dry_run/memory.h"
#include "et/dry_run/messages.h"
#include "et/dry_run/overrides.h"
#include "et/record/c10d_arguments.h"
#include "et/record/recorder.h"

namespace et::dry_run {
namespace {

using Buffers = std::vector<at::Tensor>;

// What a rank keeps between its calls.
class Peers {
 public:
  Peers(int rank, const std::filesystem::path& log, JobHost& host)
      : messages(rank, log), host_(host) {}

  std::vector<int> MembersOf(const std::string& group) {
    std::vector<int> members = host_.MembersOf(group).ranks;
    TORCH_CHECK(!members.empty(), "a dry run takes only groups that torch.distributed made");
    return members;
  }

  // The name of the sequence's next message.
  std::string Next(const std::string& sequence, bool advances = true) {
    const std::scoped_lock lock(lock_);
    std::int64_t& turn = turns_[sequence];
    return fmt::format("{}.{}", sequence, advances ? turn++ : turn);
  }

  const Messages messages;

 private:
  JobHost& host_;
  std::mutex lock_;
  std::map<std::string, std::int64_t> turns_;
};

at::Tensor FlatCopy(const at::Tensor& tensor) {
  return OnHost(tensor).clone(at::MemoryFormat::Contiguous).view(-1);
}

void Combine(Reduction reduction, const at::Tensor& part, const at::Tensor& total) {
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kAvg:
      total.add_(part);
      break;
    case Reduction::kProduct:
      total.mul_(part);
      break;
    case Reduction::kMin:
      total.copy_(at::minimum(total, part));
      break;
    case Reduction::kMax:
      total.copy_(at::maximum(total, part));
      break;
    case Reduction::kBitAnd:
      total.bitwise_and_(part);
      break;
    case Reduction::kBitOr:
      total.bitwise_or_(part);
      break;
    case Reduction::kBitXor:
      total.bitwise_xor_(part);
      break;
  }
}

// A call. It sends when it is made and receives when it is waited for, so that a rank may post a
// receive before a send.
class LoggedWork : public c10d::Work {
 public:
  LoggedWork(Peers& peers, CollectiveKind kind, const C10dOperator& form,
             const C10dArguments& named)
      : peers_(peers), call_{.kind = kind} {
    const auto group = named.Find("process_group")->toCustomClass<c10d::ProcessGroup>();
    members_ = peers.MembersOf(group->getGroupName());
    own_ = {group->getRank(), group->getSize()};
    group_ = fmt::format("{:x}", std::hash<std::string>()(group->getGroupName()));
    if (IsBarrier(kind)) {
      name_ = peers.Next(group_);
      peers.messages.Send(name_, {});
      return;
    }
    const Buffers inputs = named.Tensors(form.inputs);
    outputs_ = form.outputs.empty() ? inputs : named.Tensors(form.outputs);
    Describe(named, inputs);
    group->getBackend((inputs.empty() ? outputs_ : inputs)
                          .front()
                          .device()
                          .type());  // It throws if there is none.
    const Unseen unseen;
    Send(inputs);
  }

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    if (!std::exchange(has_ended_, true)) Receive();
    return true;
  }
  bool isCompleted() override { return wait({}); }
  bool isSuccess() const override { return true; }
  int sourceRank() const override { return call_.peer.value_or(-1); }
  Buffers result() override { return outputs_; }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    wait({});
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(outputs_);
    return future;
  }

 private:
  void Describe(const C10dArguments& named, const Buffers& inputs) {
    for (const at::Tensor& tensor : inputs) call_.in_numel.push_back(tensor.numel());
    for (const at::Tensor& tensor : outputs_) call_.out_numel.push_back(tensor.numel());
    const Buffers& typed = inputs.empty() ? outputs_ : inputs;
    TORCH_CHECK(!typed.empty(), ToString(call_.kind), " has no tensor");
    call_.dtype = static_cast<DType>(typed.front().scalar_type());
    call_.root = named.Integer("root_rank");
    call_.peer = named.Integer(call_.kind == CollectiveKind::kSend ? "dst" : "src");
    call_.tag = named.Integer("tag").value_or(0);
    call_.reduction = named.FindReduction();
    if (const c10::IValue* const splits = named.Find("input_split_sizes")) {
      call_.in_splits = splits->toIntVector();
      call_.out_splits = named.Find("output_split_sizes")->toIntVector();
      call_.in_rows = inputs.front().size(0);
      call_.out_rows = outputs_.front().size(0);
    }
    if (const std::optional<Misfit> misfit = FindMisfit(call_, own_))
      TORCH_CHECK(false, misfit->message);
    // Sizes and flags steer a job. A float that does is one of very few.
    constexpr std::int64_t kMostFloats = 64;
    are_whole_ = std::ranges::all_of(typed, IsWhole, &at::Tensor::scalar_type);
    const bool is_split = et::Describe(call_.kind).inputs.part != Route::Part::kWhole;
    const std::int64_t share = Sum(is_split ? call_.out_numel : call_.in_numel);
    is_exchanged_ = IsAllToAll(call_.kind)
                        ? are_whole_
                        : share <= (are_whole_ ? kMostRealIntegers : kMostFloats);
  }

  std::string TransferSequence(int sender, int receiver) const {
    return fmt::format("{}.{}.{}.{}", group_, members_.at(sender), members_.at(receiver),
                       call_.tag);
  }

  void Send(const Buffers& inputs) {
    if (call_.kind == CollectiveKind::kRecvAnySource) return;
    if (call_.kind == CollectiveKind::kRecv) {
      name_ = peers_.Next(TransferSequence(call_.peer.value_or(0), own_.position));
      return;
    }
    name_ = peers_.Next(call_.peer ? TransferSequence(own_.position, *call_.peer) : group_);
    const Route route = et::Describe(call_.kind).inputs;
    if (route.members == Route::Members::kAllOnRoot && call_.root != own_.position) return;
    if (!is_exchanged_ && !call_.peer) return;  // A receive from any source must learn of it.
    const bool has_data = is_exchanged_ && std::ranges::none_of(inputs, IsLarge);
    is_unknown_ = !has_data || std::ranges::any_of(inputs, [](const at::Tensor& tensor) {
      return IsUnknown(tensor);
    });
    Message message{MatchKey(call_), is_unknown_};
    Buffers flat;
    if (has_data) std::ranges::transform(inputs, std::back_inserter(flat), FlatCopy);
    const bool is_one_for_all = route.part == Route::Part::kWhole;
    for (int member = 0; member < (is_one_for_all ? 1 : own_.group_size); ++member) {
      std::string& part = message.parts.emplace_back();
      if (!has_data) continue;
      const int to = is_one_for_all ? call_.peer.value_or(call_.root.value_or(0)) : member;
      for (const Slice& slice : InputsSentTo(call_, own_, to)) {
        const at::Tensor piece = flat[slice.tensor].narrow(0, slice.offset, slice.count);
        part.append(static_cast<const char*>(piece.const_data_ptr()), piece.nbytes());
      }
    }
    peers_.messages.Send(name_, message);
  }

  void Await(const Awaited& awaited) {
    if (peers_.messages.Await(awaited)) return;
    peers_.messages.NoteLackOf(awaited.front().sender);
    recorder::BeginWait(this);  // No Python may be there to tell of it.
    recorder::EndWait(this, /*has_failed=*/true);
    TORCH_CHECK(false, "the job would hang in ", ToText(call_), ", waiting for rank ",
                awaited.front().sender);
  }

  void ChooseSender() {
    Awaited awaited;
    for (int member = 0; member < own_.group_size; ++member) {
      if (member == own_.position) continue;
      awaited.emplace_back(members_[member], peers_.Next(TransferSequence(member, own_.position),
                                                         /*advances=*/false));
    }
    Await(awaited);
    const auto sent = std::ranges::find_if(
        awaited, [&](const MessageName& name) { return peers_.messages.Read(name).has_value(); });
    const int sender = (sent != awaited.end() ? *sent : awaited.at(0)).sender;
    call_.peer = static_cast<int>(std::ranges::find(members_, sender) - members_.begin());
    name_ = peers_.Next(TransferSequence(*call_.peer, own_.position));
  }

  // A member that sent nothing is taken to have done as this rank did. Empty if that tells nothing.
  std::string PartFrom(int member) {
    const MessageName name{members_[member], name_};
    Await({name});
    std::optional<Message> message = peers_.messages.Read(name);
    if (!message || message->key != MatchKey(call_)) {
      is_unknown_ = true;
      peers_.messages.NoteLackOf(name.sender);
      message = peers_.messages.Read({peers_.messages.rank(), name_});
    }
    if (!message) return "";
    is_unknown_ = is_unknown_ || message->is_unknown;
    return message->PartFor(own_.position);
  }

  // Returns whether anything is received at all.
  bool Gather(const Buffers& flat) {
    int senders = 0;
    for (int member = 0; member < own_.group_size; ++member) {
      const std::vector<Slice> slices = OutputsReceivedFrom(call_, own_, member);
      if (slices.empty()) continue;
      // Unknown floats will be zeros, whatever the others send.
      if (!is_exchanged_ || (is_unknown_ && !are_whole_)) return is_unknown_ = true;
      const std::string part = PartFrom(member);
      std::string_view rest = part;
      for (const Slice& slice : slices) {
        const at::Tensor target = flat[slice.tensor].narrow(0, slice.offset, slice.count);
        if (target.nbytes() > rest.size()) {
          is_unknown_ = true;
          break;
        }
        const at::Tensor piece = call_.reduction && senders > 0 ? target.clone() : target;
        std::memcpy(piece.mutable_data_ptr(), rest.data(), piece.nbytes());
        rest.remove_prefix(piece.nbytes());
        if (call_.reduction && senders > 0) Combine(*call_.reduction, piece, target);
      }
      ++senders;
    }
    for (const at::Tensor& total : flat) {
      if (call_.reduction == Reduction::kAvg && senders > 0) total.copy_(total.div(senders));
    }
    return senders > 0;
  }

  // The first rank often writes what the others then read. To wait for all of a large group would
  // take all their memory at once.
  void PassBarrier() {
    constexpr int kLargestMetInFull = 16;
    const int awaited = own_.group_size <= kLargestMetInFull ? own_.group_size : 1;
    for (int member = 0; member < awaited; ++member) Await({{members_[member], name_}});
  }

  void Receive() {
    if (IsBarrier(call_.kind)) return PassBarrier();
    if (outputs_.empty()) return;
    if (call_.kind == CollectiveKind::kRecvAnySource) ChooseSender();
    const Unseen unseen;
    const auto is_plain = [](const at::Tensor& tensor) { return tensor.layout() == c10::kStrided; };
    const bool is_broadcast = call_.root && IsInPlace(call_.kind) && !call_.reduction;
    if (is_broadcast && call_.root == own_.position) return;
    Buffers flat;
    if (is_exchanged_) std::ranges::transform(outputs_, std::back_inserter(flat), FlatCopy);
    if (!Gather(flat)) return;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const at::Tensor& output = outputs_[i];
      if (is_exchanged_ && (are_whole_ || !is_unknown_ || is_broadcast)) {
        OnHost(output).copy_(flat[i].view(output.sizes()));
      } else if (!is_broadcast && !IsLarge(output) && is_plain(output)) {
        OnHost(output).zero_();
      }
      is_unknown_ ? MarkUnknown(output) : MarkOverwritten(output);
    }
  }

  Peers& peers_;
  Collective call_;
  std::vector<int> members_;
  Membership own_;
  std::string group_;
  std::string name_;  // Of each member's message for this call.
  Buffers outputs_;
  bool are_whole_ = false;
  bool is_exchanged_ = false;  // The same on every member.
  bool is_unknown_ = false;
  bool has_ended_ = false;
};

// An operator returns its first argument, if anything, before its work.
void Issue(Peers& peers, CollectiveKind kind, const C10dOperator& form,
           const c10::FunctionSchema& schema, c10::Stack& stack) {
  const c10::Stack arguments = torch::jit::pop(stack, schema.arguments().size());
  const c10::intrusive_ptr<c10d::Work> work =
      c10::make_intrusive<LoggedWork>(peers, kind, form, C10dArguments(schema, arguments));
  if (schema.returns().size() > 1) stack.push_back(arguments.front());
  if (schema.returns().empty()) {
    work->wait();
  } else {
    stack.emplace_back(work);
  }
}

}  // namespace

void StandInForBackends(int rank, const std::filesystem::path& log, JobHost& host) {
  static auto* const peers = new Peers(rank, log, host);
  for (const CollectiveKind kind : AllCollectiveKinds()) {
    for (const C10dOperator& form : Describe(kind).operators) {
      const c10::OperatorName name(std::string(form.name), "");
      if (!c10::Dispatcher::singleton().findSchema(name)) continue;
      for (const c10::DispatchKey key :
           {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::SparseCPU}) {
        Override(name, key, [kind, &form](const c10::OperatorHandle& op, auto, c10::Stack* stack) {
          Issue(*peers, kind, form, op.schema(), *stack);
        });
      }
    }
  }
}

}  // namespace et::dry_run
