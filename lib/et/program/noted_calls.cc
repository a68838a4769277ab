#include "et/program/noted_calls.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <unordered_map>

namespace et {
namespace {

constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

// Threads take their ids a moment apart, so record ids rise only roughly with the nodes.
class NodesAfter {
 public:
  explicit NodesAfter(const Trace& trace) {
    std::int64_t highest = 0;
    for (const Node& node : trace.nodes) {
      highest_.push_back(highest = std::max(highest, node.record_id));
    }
  }

  NodeIndex First(std::int64_t after) const {
    return static_cast<NodeIndex>(std::ranges::upper_bound(highest_, after) - highest_.begin());
  }

 private:
  std::vector<std::int64_t> highest_;
};

void DeclareNotedGroups(const Notes& notes, CommLog& log) {
  for (const auto& [name, group] : notes.groups) {
    if (std::ranges::count(log.groups, name, &DeclaredGroup::name) > 0) continue;
    log.groups.push_back({.name = name,
                          .members = group.members,
                          .size = static_cast<int>(group.members.size()),
                          .description = group.description});
  }
}

void AddGroup(const Notes& notes, const CallNote& note, RecordedGroup& group) {
  const auto found = notes.groups.find(note.group);
  if (found == notes.groups.end()) return;
  group.name = note.group;
  group.size = found->second.members.size();
}

// For each call, the `after` of the first sign that it has ended. A job may also rely on the end
// of a later call on its group, or for a transfer on any reply.
std::map<std::int64_t, std::int64_t> FindFirstSigns(const Notes& notes) {
  std::map<std::int64_t, std::int64_t> signs;
  std::map<std::string_view, std::int64_t> by_group;
  std::int64_t of_any_group = kNever;
  for (const auto& [id, call] : notes.calls | std::views::reverse) {
    const auto sync = std::ranges::lower_bound(notes.syncs, call.op);
    const bool is_tracked = call.is_from_python || call.wait_began;
    const std::int64_t own =
        std::min({is_tracked ? call.wait_began.value_or(kNever) : call.op,
                  call.released.value_or(kNever), sync != notes.syncs.end() ? *sync : kNever});
    std::int64_t& of_group = by_group.try_emplace(call.group, kNever).first->second;
    of_group = std::min(of_group, own);
    of_any_group = std::min(of_any_group, own);
    signs[id] = call.peer || !notes.groups.contains(call.group) ? of_any_group : of_group;
  }
  return signs;
}

}  // namespace

void AddNotedFacts(const Notes& notes, const Trace& trace, CommLog& log) {
  DeclareNotedGroups(notes, log);
  std::unordered_map<std::int64_t, std::int64_t> calls_by_op;
  for (const auto& [id, call] : notes.calls) calls_by_op[call.op] = id;
  const NodesAfter nodes(trace);
  const std::map<std::int64_t, std::int64_t> signs = FindFirstSigns(notes);
  std::vector<bool> has_wait(log.calls.size());
  for (const RecordedWait& wait : log.waits) {
    for (const std::size_t call : wait.calls) has_wait[call] = true;
  }
  for (RecordedCall& call : log.calls) {
    const Node& node = trace.nodes[call.outer];
    const auto id = calls_by_op.find(node.record_id);
    if (id == calls_by_op.end() || notes.calls.at(id->second).name != node.name) continue;
    const CallNote& note = notes.calls.at(id->second);
    Collective& collective = call.collective;
    if (const auto reduction = ParseReduction(note.reduction)) collective.reduction = reduction;
    if (notes.is_closed && !call.blocks.value) call.safe_from = nodes.First(signs.at(id->second));
    // nccl2 does not record every wait.
    if (note.wait_ended && !has_wait[&call - log.calls.data()]) {
      call.waited_before = std::max(nodes.First(*note.wait_ended), call.node + 1);
    }
    if (collective.is_from_nccl) continue;  // Its own records have the rest.
    AddGroup(notes, note, collective.group);
    if (collective.kind == CollectiveKind::kRecvAnySource) collective.peer = note.sender;
    if (notes.is_dry_run) collective.state = CallState::kUnknown;
    if (note.wait_ended) collective.state = CallState::kEnded;
  }
}

}  // namespace et
