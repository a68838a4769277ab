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
#include "et/dry_run/history.h"
#include "et/dry_run/memory.h"
#include "et/dry_run/messages.h"
#include "et/dry_run/overrides.h"
#include "et/dry_run/random.h"
#include "et/dry_run/results.h"
#include "et/record/named_arguments.h"
#include "et/record/recorder.h"

namespace et::dry_run {
namespace {

using Buffers = std::vector<at::Tensor>;

Messages* own_messages = nullptr;  // Never freed, as threads outlive static destructors.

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

struct NcclGroups {
  std::mutex lock;
  std::map<std::string, bool> check_all;  // By name. See UseNcclChecks.
};

NcclGroups& TheNcclGroups() {
  static auto* const groups = new NcclGroups;
  return *groups;
}

// Refuses the tensors that NCCL's process group would.
void CheckLayouts(const std::string& group, CollectiveKind kind, const Buffers& inputs,
                  const Buffers& outputs) {
  const std::scoped_lock lock(TheNcclGroups().lock);
  const auto found = TheNcclGroups().check_all.find(group);
  if (found == TheNcclGroups().check_all.end()) return;
  const bool scatters = Reduces(kind) && Describe(kind).inputs.part != Route::Part::kWhole;
  const auto check = [&](const Buffers& own, const Buffers& others) {
    // ProcessGroupNCCL copies a list that has a tensor for each member.
    const bool is_passed_over =
        own.size() > others.size() || (scatters && own.size() == others.size());
    if (is_passed_over && !found->second) return;
    for (const at::Tensor& tensor : own) {
      TORCH_CHECK_VALUE(IsTransfer(kind) && !found->second
                            ? tensor.is_non_overlapping_and_dense()
                            : tensor.is_contiguous(tensor.suggest_memory_format()),
                        "Tensors must be contiguous");
    }
  };
  check(inputs, outputs.empty() ? inputs : outputs);
  check(outputs, inputs.empty() ? outputs : inputs);
}

// The Work of one emulated c10d call. The constructor sends and wait() receives, so a rank can post
// a receive before a send without blocking.
class LoggedWork : public c10d::Work {
 public:
  LoggedWork(Messages& messages, JobHost& host, CollectiveKind kind, const C10dOperator& form,
             const NamedArguments& named)
      : messages_(messages), call_{.kind = kind} {
    const auto group = named.Get("process_group").toCustomClass<c10d::ProcessGroup>();
    members_ = host.MembersOf(group->getGroupName()).ranks;
    TORCH_CHECK(!members_.empty(), "a dry run takes only groups that torch.distributed made");
    own_ = {group->getRank(), group->getSize()};
    group_ = fmt::format("{:x}", std::hash<std::string>()(group->getGroupName()));
    if (recorder::IsBackgroundThread()) group_ += "-background";
    if (IsBarrier(kind)) {
      name_ = messages_.NextName(group_);
      messages_.Send(name_, {});
      return;
    }
    const Buffers inputs = named.Tensors(form.inputs);
    outputs_ = form.outputs.empty() ? inputs : named.Tensors(form.outputs);
    ReadArguments(named, inputs);
    const at::Tensor& first = (inputs.empty() ? outputs_ : inputs).front();
    group->getBackend(first.device().type());  // Throws if the group has no backend for the device.
    if (first.is_cuda()) CheckLayouts(group->getGroupName(), kind, inputs, outputs_);
    const HiddenFromJob hidden;
    Send(inputs);
    for (const at::Tensor& input : inputs) RestartHistory(input, is_exchanged_ && !is_unknown_);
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
  void ReadArguments(const NamedArguments& named, const Buffers& inputs) {
    for (const at::Tensor& tensor : inputs) call_.in_numel.push_back(tensor.numel());
    for (const at::Tensor& tensor : outputs_) call_.out_numel.push_back(tensor.numel());
    const Buffers& typed = inputs.empty() ? outputs_ : inputs;
    TORCH_CHECK(!typed.empty(), ToString(call_.kind), " has no tensor");
    call_.dtype = static_cast<DType>(typed.front().scalar_type());
    call_.root = named.Integer("root_rank");
    call_.peer = named.Integer(call_.kind == CollectiveKind::kSend ? "dst" : "src");
    call_.tag = named.Integer("tag").value_or(0);
    call_.reduction = named.FindReduction();
    if (const c10::IValue splits = named.Get("input_split_sizes"); !splits.isNone()) {
      call_.in_splits = splits.toIntVector();
      call_.out_splits = named.Get("output_split_sizes").toIntVector();
      call_.in_rows = inputs.front().size(0);
      call_.out_rows = outputs_.front().size(0);
    }
    const std::optional<Misfit> misfit = FindMisfit(call_, own_);
    TORCH_CHECK(!misfit, misfit->message);
    // Only integers and short float tensors are really sent, as control flow may depend on them.
    constexpr std::int64_t kMaxFloats = 64;
    are_integers_ = std::ranges::all_of(typed, IsIntegerOrBool, &at::Tensor::scalar_type);
    const bool is_split = Describe(call_.kind).inputs.part != Route::Part::kWhole;
    const std::int64_t share = Sum(is_split ? call_.out_numel : call_.in_numel);
    is_exchanged_ = IsAllToAll(call_.kind)
                        ? are_integers_
                        : share <= (are_integers_ ? kMaxRealIntegers : kMaxFloats);
    // A member that sends nothing cannot tell whether the bytes are an object's, so it asks.
    may_be_object_ = !is_exchanged_ && !call_.reduction && !IsAllToAll(call_.kind) &&
                     std::ranges::all_of(typed, MayBePickled);
    const bool has_one_sender = call_.root || IsTransfer(call_.kind);
    if (may_be_object_) is_exchanged_ = has_one_sender || std::ranges::none_of(inputs, IsUnknown);
  }

  std::string TransferSequence(int sender, int receiver) const {
    return fmt::format("{}.{}.{}.{}", group_, members_.at(sender), members_.at(receiver),
                       call_.tag);
  }

  void Send(const Buffers& inputs) {
    if (call_.kind == CollectiveKind::kRecvAnySource) return;
    if (call_.kind == CollectiveKind::kRecv) {
      name_ = messages_.NextName(TransferSequence(call_.peer.value_or(0), own_.position));
      return;
    }
    name_ = messages_.NextName(call_.peer ? TransferSequence(own_.position, *call_.peer) : group_);
    const Route route = Describe(call_.kind).inputs;
    if (route.members == Route::Members::kAllOnRoot && call_.root != own_.position) return;
    // A send posts a message even without data, so that a receive from any source finds the sender.
    if (!is_exchanged_ && !call_.peer && !may_be_object_) return;
    const bool has_data =
        is_exchanged_ && std::ranges::none_of(inputs, may_be_object_ ? IsUnknown : IsLarge);
    is_unknown_ = !has_data || std::ranges::any_of(inputs, IsUnknown);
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
    messages_.Send(name_, message);
    own_part_ = message.PartFor(own_.position);
  }

  void Await(const Awaited& awaited) {
    if (messages_.Await(awaited)) return;
    messages_.NoteMissingMessage();
    recorder::BeginWait(this);  // Python's wrapper does not see a wait that C++ makes.
    recorder::EndWait(this, /*has_failed=*/true);
    TORCH_CHECK(false, "the job would hang in ", ToText(call_), ", waiting for rank ",
                awaited.front().sender);
  }

  void ChooseSender() {
    Awaited awaited;
    for (int member = 0; member < own_.group_size; ++member) {
      if (member == own_.position) continue;
      awaited.emplace_back(members_[member],
                           messages_.NextName(TransferSequence(member, own_.position),
                                              /*advances=*/false));
    }
    Await(awaited);
    const auto sent = std::ranges::find_if(
        awaited, [&](const MessageName& name) { return messages_.Read(name).has_value(); });
    const int sender = (sent != awaited.end() ? *sent : awaited.at(0)).sender;
    call_.peer = static_cast<int>(std::ranges::find(members_, sender) - members_.begin());
    name_ = messages_.NextName(TransferSequence(*call_.peer, own_.position));
  }

  // Returns the bytes that `member` sent to this rank. If `member` sent nothing or made a different
  // call, this rank's own message is used instead. Empty if this rank sent nothing either.
  std::string PartFrom(int member) {
    const MessageName name{members_[member], name_};
    // A rank that is left out is asked only if this one has no message of its own for the call.
    const bool is_asked = !own_part_ || !messages_.IsLeftOut(name.sender);
    if (is_asked) {
      Await({name});
      const std::optional<Message> message = messages_.Read(name);
      if (message && message->key == MatchKey(call_)) {
        is_unknown_ = is_unknown_ || message->is_unknown;
        return message->PartFor(own_.position);
      }
      messages_.NoteMissingMessage();
    }
    is_unknown_ = true;
    return own_part_.value_or("");
  }

  // Fills `flat` with what the members sent. Returns false if this rank receives nothing.
  bool Gather(const Buffers& flat) {
    int senders = 0;
    for (int member = 0; member < own_.group_size; ++member) {
      const std::vector<Slice> slices = OutputsReceivedFrom(call_, own_, member);
      if (slices.empty()) continue;
      // Stop if no data was sent, or if the result is floats that are unknown and will be zeroed.
      if (!is_exchanged_ || (is_unknown_ && !are_integers_)) return is_unknown_ = true;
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

  // In a large group a rank waits only for the first member, which often writes files that the
  // others then read. Waiting for all members would need all their processes in memory at once.
  void PassBarrier() {
    constexpr int kMaxFullBarrier = 16;
    const int awaited = own_.group_size <= kMaxFullBarrier ? own_.group_size : 1;
    for (int member = 0; member < awaited; ++member) {
      if (!messages_.IsLeftOut(members_[member])) Await({{members_[member], name_}});
    }
  }

  void Receive() {
    if (IsBarrier(call_.kind)) return PassBarrier();
    if (outputs_.empty()) return;
    if (call_.kind == CollectiveKind::kRecvAnySource) ChooseSender();
    const HiddenFromJob hidden;
    for (const at::Tensor& output : outputs_) SetDraw(output, std::nullopt);
    const bool is_broadcast = call_.root && IsInPlace(call_.kind) && !call_.reduction;
    if (is_broadcast && call_.root == own_.position) return;
    Buffers flat;
    if (is_exchanged_) std::ranges::transform(outputs_, std::back_inserter(flat), FlatCopy);
    if (!Gather(flat)) return;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const at::Tensor& output = outputs_[i];
      if (is_exchanged_ && (are_integers_ || !is_unknown_ || is_broadcast)) {
        OnHost(output).copy_(flat[i].view(output.sizes()));
      } else if (!is_broadcast && !IsLarge(output) && output.layout() == c10::kStrided) {
        OnHost(output).zero_();
      }
      is_unknown_ ? MarkUnknown(output) : MarkOverwritten(output);
      RestartHistory(output, !is_unknown_);
    }
  }

  Messages& messages_;
  Collective call_;
  std::vector<int> members_;
  Membership own_;
  std::string group_;
  std::string name_;  // Every member's message for this call has this name.
  Buffers outputs_;
  bool are_integers_ = false;
  bool may_be_object_ = false;  // A large one. Each member that sends then posts a message.
  bool is_exchanged_ = false;   // Whether real data is sent. Otherwise all members agree on this.
  bool is_unknown_ = false;
  std::optional<std::string> own_part_;  // What this rank sent to itself.
  bool has_ended_ = false;
};

// Runs a c10d operator. It returns (first argument, Work), a Work, or, if it blocks, nothing.
void Issue(Messages& messages, JobHost& host, CollectiveKind kind, const C10dOperator& form,
           const c10::FunctionSchema& schema, c10::Stack& stack) {
  const c10::Stack arguments = torch::jit::pop(stack, schema.arguments().size());
  const c10::intrusive_ptr<c10d::Work> work = c10::make_intrusive<LoggedWork>(
      messages, host, kind, form, NamedArguments(schema, arguments));
  if (schema.returns().size() > 1) stack.push_back(arguments.front());
  if (schema.returns().empty()) {
    work->wait();
  } else {
    stack.emplace_back(work);
  }
}

}  // namespace

void StandInForBackends(int rank, const std::filesystem::path& log, JobHost& host) {
  own_messages = new Messages(rank, log);
  ShareResultsIn(log / "results");
  for (const CollectiveKind kind : AllCollectiveKinds()) {
    for (const C10dOperator& form : Describe(kind).operators) {
      const c10::OperatorName name(std::string(form.name), "");
      if (!c10::Dispatcher::singleton().findSchema(name)) continue;
      for (const c10::DispatchKey key :
           {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::SparseCPU}) {
        Override(name, key,
                 [kind, &form, &host](const c10::OperatorHandle& op, auto, c10::Stack* stack) {
                   Issue(*own_messages, host, kind, form, op.schema(), *stack);
                 });
      }
    }
  }
}

void UseNcclChecks(const std::string& group, bool checks_all) {
  const std::scoped_lock lock(TheNcclGroups().lock);
  TheNcclGroups().check_all[group] = checks_all;
}

void ReportExit() { own_messages->ReportExit(); }

void AwaitOtherRanks() { own_messages->Await({MessageLog::AllHaveBegun()}); }

void ReportPosition(int steps, const std::string& place) {
  own_messages->ReportPosition(steps, place);
}

}  // namespace et::dry_run
