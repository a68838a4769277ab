#include "et/comm/comm_log.h"

#include <fmt/format.h>

#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "et/base/numbers.h"
#include "et/comm/c10d_calls.h"
#include "et/comm/group_table.h"
#include "et/comm/param_comms.h"

namespace et {
namespace {

// The calls that no recorded wait has named yet. Groups count separately, so any number of calls
// may have one sequence number.
class UnwaitedCalls {
 public:
  void Add(std::int64_t sequence, const Collective& call, std::size_t index) {
    const bool is_transfer = IsTransfer(call.kind);
    by_group_.emplace(sequence, is_transfer, call.group.name, call.group.address, index);
    by_age_.emplace(sequence, is_transfer, index);
  }

  // Most waits name no group, and then that of the latest call with the number is meant. Returns
  // that group's calls with the number, the latest first.
  std::vector<std::size_t> Take(const ParamComms& wait, std::span<const RecordedCall> calls) {
    const auto is_meant = [&](bool transfer) { return wait.is_transfer != !transfer; };
    const RecordedGroup* group = &wait.call.collective.group;
    if (group->name.empty()) {
      std::optional<std::size_t> latest;
      for (const bool transfer : {false, true}) {
        if (is_meant(transfer)) latest = std::max(latest, Latest(wait.sequence, transfer));
      }
      if (!latest) return {};
      group = &calls[*latest].collective.group;
    }
    std::vector<std::size_t> taken;
    for (const bool transfer : {false, true}) {
      if (!is_meant(transfer)) continue;
      auto entry = by_group_.lower_bound({wait.sequence, transfer, group->name, group->address, 0});
      const auto end =
          by_group_.upper_bound({wait.sequence, transfer, group->name, group->address, kLast});
      for (; entry != end; entry = by_group_.erase(entry)) {
        taken.push_back(std::get<std::size_t>(*entry));
        by_age_.erase({wait.sequence, transfer, taken.back()});
      }
    }
    std::ranges::sort(taken, std::greater());
    return taken;
  }

 private:
  static constexpr std::size_t kLast = std::numeric_limits<std::size_t>::max();

  std::optional<std::size_t> Latest(std::int64_t sequence, bool transfer) const {
    const auto after = by_age_.upper_bound({sequence, transfer, kLast});
    if (after == by_age_.lower_bound({sequence, transfer, 0})) return std::nullopt;
    return std::get<std::size_t>(*std::prev(after));
  }

  // Both start with the sequence number and whether it counts transfers, and end with the call.
  std::set<std::tuple<std::int64_t, bool, std::string, std::int64_t, std::size_t>> by_group_;
  std::set<std::tuple<std::int64_t, bool, std::size_t>> by_age_;
};

class CommLogReader {
 public:
  CommLogReader(const Trace& trace, const CallTree& tree) : trace_(trace), tree_(tree) {}

  CommLog Read() && {
    log_.groups = ReadGroupTables(trace_, log_.findings);
    for (NodeIndex index = 0; index < std::ssize(trace_.nodes); ++index) {
      const Node& node = trace_.nodes[index];
      if (IsParamComms(node)) {
        ReadRecord(index);
      } else if (IsC10dOperator(node)) {
        ReadOperator(index);
      } else if (IsFunctionalCollective(node) && !WrapsACall(index)) {
        Add(ReadFunctionalCollective(node), index);
      }
    }
    ShareWhatGroupsKnow();
    return std::move(log_);
  }

 private:
  bool WrapsACall(NodeIndex index) const {
    return std::ranges::any_of(tree_.descendants(index), [&](NodeIndex inner) {
      const Node& node = trace_.nodes[inner];
      return IsC10dOperator(node) || IsParamComms(node) || IsFunctionalCollective(node);
    });
  }

  void ReadOperator(NodeIndex index) {
    const Node& node = trace_.nodes[index];
    std::optional<RecordedCall> call = ReadC10dOperator(node);
    const bool has_record = std::ranges::any_of(
        tree_.children(index), [&](NodeIndex child) { return IsParamComms(trace_.nodes[child]); });
    // Helpers such as c10d::check_for_nan take no group, and are ordinary operators.
    const bool is_helper = node.schema != nullptr && !node.schema->IndexOf("process_group");
    if (call || (!has_record && !is_helper && node.schema != nullptr)) {
      Add(std::move(call), index);
    }
  }

  void Add(std::optional<RecordedCall> call, NodeIndex index) {
    const Node& node = trace_.nodes[index];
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
    if (parent == kNoNode || !IsFunctionalCollective(trace_.nodes[parent])) return;
    // Where nesting is in doubt, a wrapper's later children are strays.
    const auto [first, is_new] = wrapped_.try_emplace(parent, call.outer);
    if (first->second == call.outer || !tree_.has_gloo() || tree_.knows_exit_order()) {
      AddFunctionalFacts(trace_.nodes[parent], call.collective);
    }
  }

  void ReadRecord(NodeIndex index) {
    std::optional<ParamComms> record = ReadParamComms(trace_.nodes[index], log_.findings);
    if (!record || record->role == ParamComms::Role::kInit) return;
    if (record->role == ParamComms::Role::kWait) {
      log_.waits.push_back({index, unwaited_.Take(*record, log_.calls)});
      return;
    }
    const auto around = call_at_.find(tree_.parent(index));
    if (around == call_at_.end()) {
      Add(std::move(record->call), index);
    } else if (RecordedCall& call = log_.calls[around->second];
               IsParamComms(trace_.nodes[call.node])) {
      // NCCL carries out a barrier or an uneven all-gather by further calls, which it records too.
      call_at_[index] = around->second;
    } else {
      Refine(call, *record, index);
      call_at_[index] = around->second;
    }
    const std::size_t call = call_at_[index];
    unwaited_.Add(record->sequence, log_.calls[call].collective, call);
  }

  // Replaces a c10d:: operator's account of a call by that of the record inside it.
  void Refine(RecordedCall& call, const ParamComms& record, NodeIndex index) {
    const RecordedCall outer = std::exchange(call, record.call);
    const Collective& asked = outer.collective;
    Collective& done = call.collective;
    call.node = index;
    call.outer = outer.outer;
    call.is_blocking =
        IsBarrier(asked.kind) ? outer.is_blocking : call.is_blocking || outer.is_blocking;
    if (IsBarrier(asked.kind)) {
      call.inputs = call.outputs = {};
      done = {.node = done.node, .kind = asked.kind, .group = done.group, .is_from_nccl = true};
    }
    if (!record.root_is_reliable && asked.root) done.root = asked.root;
    AddWrapperFacts(call);
    const auto bytes = [](const Collective& collective, const std::vector<std::int64_t>& numel) {
      return SaturatingMultiply(Sum(numel), Describe(collective.dtype).item_size);
    };
    if (done.kind != asked.kind || done.root != asked.root || done.peer != asked.peer ||
        bytes(done, done.in_numel) != bytes(asked, asked.in_numel) ||
        bytes(done, done.out_numel) != bytes(asked, asked.out_numel)) {
      log_.findings.Add(
          Rule::kRecordDisagrees, done.node,
          fmt::format("the record is {}, but the c10d operator around it (node {}) is {}",
                      ToText(done), asked.node, ToText(asked)));
    }
  }

  // An old record gives its group's size and the rank's place in it only for some kinds of call.
  void ShareWhatGroupsKnow() {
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

  const Trace& trace_;
  const CallTree& tree_;
  CommLog log_;
  std::map<NodeIndex, std::size_t> call_at_;
  std::map<NodeIndex, NodeIndex> wrapped_;  // A functional collective's first call.
  UnwaitedCalls unwaited_;
};

}  // namespace

CommLog ReadCommLog(const Trace& trace, const CallTree& tree) {
  return CommLogReader(trace, tree).Read();
}

}  // namespace et
