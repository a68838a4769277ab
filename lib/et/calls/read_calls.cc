#include "et/calls/read_calls.h"

#include <fmt/format.h>

#include <limits>
#include <map>
#include <span>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/calls/call_records.h"
#include "et/calls/unwaited_calls.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

std::int64_t BytesOfBothSides(const RecordedCall& call) {
  std::int64_t bytes = 0;
  for (const TensorList* side : {&call.inputs, &call.outputs}) {
    for (const RecordedTensor* tensor : *side) {
      bytes = SaturatingAdd(bytes, BytesOfElements(*tensor));
    }
  }
  return bytes;
}

// Reports a call whose buffers differ in dtype. PyTorch rejects those, so a healthy job has none.
void CheckDTypes(const RecordedCall& call, Findings& findings) {
  for (const TensorList* side : {&call.inputs, &call.outputs}) {
    for (std::size_t i = 0; i < side->size(); ++i) {
      const RecordedTensor& tensor = *(*side)[i];
      const DType expected = call.collective.DTypeOf(i);
      if (tensor.dtype() == expected || tensor.numel() == 0) continue;
      findings.Add(Rule::kBufferSizes, call.collective.node,
                   fmt::format("{}: {} {} is {}, where {} was expected", ToText(call.collective),
                               side == &call.inputs ? "input" : "output", i, ToText(tensor),
                               Describe(expected).name));
      return;
    }
  }
}

// Regroups all_gather_coalesced outputs from nccl2's order (by input) to Gloo's (by member).
void OrderOutputsByMember(RecordedCall& call) {
  const std::size_t inputs = call.inputs.size();
  if (inputs == 0 || call.outputs.size() % inputs != 0) return;
  const std::size_t members = call.outputs.size() / inputs;
  TensorList outputs;
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    outputs.push_back(call.outputs[(i % inputs * members) + (i / inputs)]);
  }
  call.SetBuffers(call.inputs, std::move(outputs));
}

class CallReader {
 public:
  explicit CallReader(const Program& program)
      : program_(program),
        nodes_(program.nodes),
        tree_(program.tree),
        call_at_(nodes_.size(), kNoCall) {}

  RecordedComms Read() && {
    log_.groups = ReadGroupTables(nodes_, log_.findings);
    log_.calls.reserve(std::ranges::count_if(nodes_, IsParamComms));
    for (NodeIndex index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      if (IsParamComms(node)) {
        ReadRecord(index);
      } else if (IsC10dOperator(node)) {
        ReadOperator(index);
      } else if (IsFunctionalCollective(node) && !WrapsACall(index)) {
        Add(ReadFunctionalCollective(node), index);
      }
    }
    CheckLaunchedBytes();
    for (const RecordedCall& call : log_.calls) CheckDTypes(call, log_.findings);
    FillInOldGroups();
    FindCallStates(program_, log_);
    GuessParallelism(nodes_, tree_, log_);
    return std::move(log_);
  }

 private:
  static constexpr std::size_t kNoCall = std::numeric_limits<std::size_t>::max();

  bool WrapsACall(NodeIndex index) const {
    return std::ranges::any_of(tree_.descendants(index), [&](NodeIndex inner) {
      const Node& node = nodes_[inner];
      return IsC10dOperator(node) || IsParamComms(node) || IsFunctionalCollective(node);
    });
  }

  // Whether a TorchDispatchMode or a tensor subclass intercepted the call and issued it again. Only
  // the inner call counts then.
  bool IsRedispatched(NodeIndex index) const {
    return !tree_.IsTall(index) && std::ranges::any_of(tree_.children(index), [&](NodeIndex child) {
      return (IsModeDispatch(nodes_[child]) || IsSubclassDispatch(nodes_[child])) &&
             WrapsACall(child);
    });
  }

  void ReadOperator(NodeIndex index) {
    if (IsRedispatched(index)) return;
    const Node& node = nodes_[index];
    std::optional<RecordedCall> call = ReadC10dOperator(node);
    const bool has_record = std::ranges::any_of(
        tree_.children(index), [&](NodeIndex child) { return IsParamComms(nodes_[child]); });
    // Helpers such as c10d::check_for_nan take no group, and are ordinary operators.
    const bool is_helper = node.schema != nullptr && !node.schema->IndexOf("process_group");
    if (call || (!has_record && !is_helper && node.schema != nullptr)) {
      Add(std::move(call), index);
    }
  }

  void Add(std::optional<RecordedCall> call, NodeIndex index) {
    const Node& node = nodes_[index];
    if (!call) {
      log_.findings.Add(Rule::kUnreadableCollective, node.id,
                        fmt::format("{} is not a known collective", node.name));
      return;
    }
    call->node = call->outer = index;
    call_at_[index] = log_.calls.size();
    log_.calls.push_back(*std::move(call));
    AddWrapperFacts(log_.calls.back());
  }

  void AddWrapperFacts(RecordedCall& call) {
    const NodeIndex parent = tree_.parent(call.outer);
    if (parent == kNoNode || !IsFunctionalCollective(nodes_[parent])) return;
    // If parent links are unreliable, only the first call under the wrapper surely belongs to it.
    const NodeIndex first = first_call_in_.try_emplace(parent, call.outer).first->second;
    if (first == call.outer || !tree_.has_gloo() || tree_.knows_exit_order()) {
      AddFunctionalFacts(nodes_[parent], call.collective);
    }
  }

  void ReadRecord(NodeIndex index) {
    std::optional<ParamComms> record = ReadParamComms(nodes_[index], log_.findings);
    if (!record || record->role == ParamComms::Role::kInit) return;
    if (record->role == ParamComms::Role::kWait) {
      log_.waits.push_back({index, unwaited_.Take(*record, log_.calls)});
      return;
    }
    if (record->role == ParamComms::Role::kBatch) return AddBatch(*record);
    const NodeIndex parent = tree_.parent(index);
    const std::size_t around = parent != kNoNode ? call_at_[parent] : kNoCall;
    if (record->role == ParamComms::Role::kLaunch && around != kNoCall) {
      return AddLaunch(around, *record);
    }
    if (!record->is_kind_known) {
      log_.findings.Add(
          Rule::kUnreadableCollective, nodes_[index].id,
          fmt::format("record_param_comms names the unknown collective \"{}\"", record->name));
      return;
    }
    if (around == kNoCall) {
      Add(std::move(record->call), index);
    } else {
      // NCCL carries out a barrier or an uneven all-gather by further calls, which it records too.
      // Only the first record describes the call.
      RecordedCall& outer = log_.calls[around];
      if (!IsParamComms(nodes_[outer.node])) Refine(outer, *record, index);
      call_at_[index] = around;
    }
    const std::size_t call = call_at_[index];
    unwaited_.Add(record->sequence, log_.calls[call].collective, call);
  }

  // Merges an nccl2 launch record into its c10d:: call, which lacks only the group.
  void AddLaunch(std::size_t number, const ParamComms& launch) {
    RecordedCall& call = log_.calls[number];
    const Collective& done = launch.call.collective;
    if (call.collective.kind == CollectiveKind::kAllGatherCoalesced &&
        !call.collective.is_from_nccl) {
      OrderOutputsByMember(call);
    }
    TakeGroup(call, done);
    if (done.root != call.collective.root || done.peer != call.collective.peer) {
      ReportDisagreement(done, call.collective);
    }
    launched_bytes_[number] = SaturatingAdd(launched_bytes_[number], BytesOfBothSides(launch.call));
    // A send or receive repeats the previous collective's sequence number, so no wait refers to it.
    if (!IsTransfer(call.collective.kind)) {
      unwaited_.Add(launch.sequence, call.collective, number);
    }
  }

  void AddBatch(const ParamComms& batch) {
    const Collective& done = batch.call.collective;
    const std::size_t count =
        std::min(done.in_numel.size() + done.out_numel.size(), log_.calls.size());
    std::vector<std::int64_t> sent;
    std::vector<std::int64_t> received;
    for (RecordedCall& call : std::span(log_.calls).last(count)) {
      const Collective& asked = call.collective;
      if (!IsTransfer(asked.kind) || asked.is_from_nccl) continue;
      (asked.kind == CollectiveKind::kSend ? sent : received).push_back(Sum(asked.in_numel));
      TakeGroup(call, done);
    }
    if (sent == done.in_numel && received == done.out_numel) return;
    log_.findings.Add(
        Rule::kRecordDisagrees, done.node,
        fmt::format("the batch sends {} elements and receives {}, but the c10d operators before "
                    "it send {} and receive {}",
                    FormatList(done.in_numel), FormatList(done.out_numel), FormatList(sent),
                    FormatList(received)));
  }

  static void TakeGroup(RecordedCall& call, const Collective& launch) {
    call.collective.group = launch.group;
    call.collective.is_from_nccl = true;
    call.transfer_number = launch.node;
  }

  void CheckLaunchedBytes() {
    for (const auto& [number, bytes] : launched_bytes_) {
      const RecordedCall& call = log_.calls[number];
      if (bytes == BytesOfBothSides(call)) continue;
      log_.findings.Add(Rule::kRecordDisagrees, call.collective.node,
                        fmt::format("{} has buffers of {} bytes, but the records inside it have {}",
                                    ToText(call.collective), BytesOfBothSides(call), bytes));
    }
  }

  void ReportDisagreement(const Collective& done, const Collective& asked) {
    log_.findings.Add(
        Rule::kRecordDisagrees, done.node,
        fmt::format("the record is {}, but the c10d operator around it (node {}) is {}",
                    ToText(done), asked.node, ToText(asked)));
  }

  // Replaces what a c10d:: operator says about a call by what the NCCL record inside it says.
  void Refine(RecordedCall& call, const ParamComms& record, NodeIndex index) {
    const RecordedCall outer = std::exchange(call, record.call);
    const Collective& asked = outer.collective;
    Collective& done = call.collective;
    call.node = index;
    call.outer = outer.outer;
    const bool says_more = outer.blocks.value || call.blocks.source == Source::kAssumed;
    if (IsBarrier(asked.kind) || (says_more && !call.blocks.value)) call.blocks = outer.blocks;
    if (IsBarrier(asked.kind)) {
      call.inputs = call.outputs = {};
      done = {.node = done.node, .kind = asked.kind, .group = done.group, .is_from_nccl = true};
    }
    if (!record.root_is_reliable && asked.root) done.root = asked.root;
    AddWrapperFacts(call);
    if (done.kind != asked.kind || done.root != asked.root || done.peer != asked.peer ||
        done.BytesOf(done.in_numel) != asked.BytesOf(asked.in_numel) ||
        done.BytesOf(done.out_numel) != asked.BytesOf(asked.out_numel)) {
      ReportDisagreement(done, asked);
    }
  }

  // Old NCCL records give the group's size and the rank within it only for some kinds of call, so
  // copy those to the group's other calls.
  void FillInOldGroups() {
    const auto is_old = [](const RecordedCall& call) { return call.collective.group.address != 0; };
    if (std::ranges::none_of(log_.calls, is_old)) return;
    std::map<std::int64_t, RecordedGroup> known;
    for (const DeclaredGroup& group : log_.groups) known[group.address].name = group.name;
    for (const RecordedCall& call : log_.calls) {
      const Collective& collective = call.collective;
      RecordedGroup& group = known[collective.group.address];
      if (!group.own_position) group.own_position = collective.group.own_position;
      if (!group.size && !collective.in_splits.empty()) {
        group.size = collective.in_splits.size();
      }
    }
    for (RecordedCall& call : log_.calls) {
      RecordedGroup& group = call.collective.group;
      if (group.address == 0) continue;
      if (group.name.empty()) group.name = known[group.address].name;
      if (!group.own_position) group.own_position = known[group.address].own_position;
      if (!group.size) group.size = known[group.address].size;
    }
  }

  const Program& program_;
  NodeSpan nodes_;
  const CallTree& tree_;
  RecordedComms log_;
  std::vector<std::size_t> call_at_;                    // For each node, its index in log_.calls.
  std::map<NodeIndex, NodeIndex> first_call_in_;        // By functional collective.
  std::map<std::size_t, std::int64_t> launched_bytes_;  // By call.
  UnwaitedCalls unwaited_;
};

}  // namespace

RecordedComms ReadCalls(const Program& program) { return CallReader(program).Read(); }

}  // namespace et
