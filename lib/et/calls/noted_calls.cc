#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <unordered_map>

#include "et/calls/read_calls.h"
#include "et/ops/comm_ops.h"

namespace et {
namespace {

constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

void DeclareNotedGroups(const Notes& notes, RecordedComms& log) {
  for (const auto& [name, group] : notes.groups) {
    if (std::ranges::count(log.groups, name, &DeclaredGroup::name) > 0) continue;
    log.groups.push_back({.name = name,
                          .members = group.members,
                          .size = static_cast<int>(group.members.size()),
                          .description = group.description});
  }
}

// Maps each call to the record id after which the job first knows that the call has ended, either
// from the call's own wait or from the end of a later call on the same group. For a send or a
// receive, a later call on any group counts.
std::map<std::int64_t, std::int64_t> FindKnownEnds(const Notes& notes) {
  std::map<std::int64_t, std::int64_t> known_ends;
  std::map<std::string_view, std::int64_t> by_group;
  std::int64_t of_any_group = kNever;
  for (const auto& [id, call] : notes.calls | std::views::reverse) {
    if (notes.is_dry_run && call.op == 0) continue;  // It is not of the recorded step.
    const auto sync = std::ranges::lower_bound(notes.syncs, call.op);
    const bool is_tracked = call.is_from_python || call.wait_began;
    const std::int64_t own =
        std::min({is_tracked ? call.wait_began.value_or(kNever) : call.op,
                  call.released.value_or(kNever), sync != notes.syncs.end() ? *sync : kNever});
    std::int64_t& of_group = by_group.try_emplace(call.group, kNever).first->second;
    of_group = std::min(of_group, own);
    of_any_group = std::min(of_any_group, own);
    known_ends[id] = call.peer || !notes.groups.contains(call.group) ? of_any_group : of_group;
  }
  return known_ends;
}

// The root of a broadcast and the non-root ranks of a reduce only read their buffers.
bool OnlyReads(const Collective& call, const CallNote& note, const Notes& notes) {
  if (!call.root || !IsInPlace(call.kind)) return false;
  const auto group = notes.groups.find(note.group);
  if (group == notes.groups.end()) return true;
  const std::vector<int>& members = group->second.members;
  const bool is_root = std::ranges::find(members, notes.rank) - members.begin() == *call.root;
  return is_root != Reduces(call.kind);
}

Collective CallOfNote(const CallNote& note, CollectiveKind kind) {
  Collective call{.kind = kind,
                  .in_numel = note.in_numel,
                  .out_numel = IsInPlace(kind) ? note.in_numel : note.out_numel,
                  .root = note.root,
                  .peer = note.peer ? note.peer : note.sender,
                  .tag = note.tag,
                  .reduction = ParseReduction(note.reduction),
                  .group = {.name = note.group}};
  call.SetDTypes(note.dtypes);
  if (note.rows.size() == 2) {
    call.in_splits = note.in_splits;
    call.out_splits = note.out_splits;
    call.in_rows = note.rows[0];
    call.out_rows = note.rows[1];
  }
  // On a GPU, wait() only blocks a stream, so it does not show that the call has ended.
  if (note.wait_ended && !note.is_on_gpu) call.state = CallState::kEnded;
  if (note.wait_began && !note.wait_ended) call.state = CallState::kBlocked;
  return call;
}

// NCCL does not block the host, so a hung rank may have issued calls that its GPU never reached.
std::int64_t FirstCallNotStarted(const Notes& notes) {
  const auto stuck = notes.calls.find(notes.unfinished_call.value_or(-1));
  if (stuck == notes.calls.end()) return kNever;
  // A batch of sends and receives is one launch, whose calls have all started.
  auto next = stuck->second.wait_began ? notes.calls.lower_bound(stuck->second.calls_before_wait)
                                       : std::next(stuck);
  while (stuck->second.peer && next != notes.calls.end() && next->second.peer) ++next;
  return next != notes.calls.end() ? next->first : kNever;
}

// Builds a CallLog from the notes, leaving out calls on groups whose members are unknown.
CallLog MakeHistory(const Notes& notes, const Program& program) {
  CallLog log{.rank = notes.rank};
  LogNotes& own =
      log.notes.emplace(LogNotes{.world_size = notes.world_size,
                                 .is_closed = notes.is_closed,
                                 .has_whole_step = notes.has_whole_step && !notes.keeps_latest &&
                                                   !notes.raised_at && !notes.lacks_checked_steps,
                                 .has_exited = notes.has_exited,
                                 .idle_s = notes.idle_s});
  for (const auto& [name, group] : notes.groups) {
    log.groups.push_back({.name = name, .members = group.members});
  }
  std::unordered_map<std::int64_t, int> places;
  const auto keep_place = [&](std::int64_t place) {
    const SourceLocation* const location = notes.FindPlace(place);
    if (location == nullptr) return -1;
    const auto [entry, is_new] = places.try_emplace(place, own.places.size());
    if (is_new) own.places.push_back(*location);
    return entry->second;
  };
  own.idle_place = keep_place(notes.idle_place);
  if (notes.usual_idle_s.contains(notes.idle_place)) {
    own.usual_idle_s = notes.usual_idle_s.at(notes.idle_place);
  }
  std::unordered_map<std::int64_t, NodeId> nodes;
  for (const RecordedCall& call : program.comms.calls) {
    nodes[program.nodes[call.outer].record_id] = call.collective.node;
  }
  nodes.erase(0);
  const std::int64_t not_started = FirstCallNotStarted(notes);
  std::vector<Collective> calls;
  std::vector<std::int64_t> ids;
  for (const auto& [id, note] : notes.calls) {
    const auto form = FindC10dOperator(note.name);
    if (!form || !notes.groups.contains(note.group)) continue;
    if (id >= not_started) break;
    calls.emplace_back(CallOfNote(note, form->first)).node = nodes[note.op];
    if (id == notes.unfinished_call) calls.back().state = CallState::kBlocked;
    own.calls.push_back({keep_place(note.place), keep_place(note.wait_place), note.turn,
                         note.number, note.has_failed, note.is_in_forward,
                         note.wait_began.has_value()});
    ids.push_back(id);
  }
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const CallNote& note = notes.calls.at(ids[i]);
    const auto next =
        note.wait_began ? std::ranges::lower_bound(ids, note.calls_before_wait) : ids.end();
    calls[i].waited_after = static_cast<int>(next - ids.begin());
  }
  for (const CheckedStep& step : notes.checked_steps) {
    const auto first = std::ranges::lower_bound(ids, step.first_call);
    const auto end = std::ranges::lower_bound(ids, step.first_call + step.calls);
    own.checked_steps.push_back({step.number, first - ids.begin(), end - first});
  }
  log.collectives = calls;
  return log;
}

}  // namespace

void AddNotedCalls(const Notes& notes, Program& program) {
  // Skip unclosed notes if the trace is complete: the file was truncated, not the rank killed.
  if (notes.is_closed || !program.is_whole || notes.unfinished_call) {
    program.history = MakeHistory(notes, program);
  }
  if (notes.later) program.later_calls = MakeHistory(*notes.later, program);
  RecordedComms& log = program.comms;
  DeclareNotedGroups(notes, log);
  std::unordered_map<std::int64_t, std::int64_t> calls_by_op;
  for (const auto& [id, call] : notes.calls) calls_by_op[call.op] = id;
  // Threads race for record ids, so the ids are only roughly sorted. Search their running maximum.
  std::vector<std::int64_t> max_ids;
  std::int64_t max_id = 0;
  for (const Node& node : program.nodes) {
    max_id = std::max(max_id, node.record_id);
    max_ids.push_back(max_id);
  }
  const auto first_node_after = [&](std::int64_t id) {
    return static_cast<NodeIndex>(std::ranges::upper_bound(max_ids, id) - max_ids.begin());
  };
  const std::map<std::int64_t, std::int64_t> known_ends = FindKnownEnds(notes);
  std::vector<bool> has_wait(log.calls.size());
  for (const RecordedWait& wait : log.waits) {
    for (const std::size_t call : wait.calls) has_wait[call] = true;
  }
  for (RecordedCall& call : log.calls) {
    const Node& node = program.nodes[call.outer];
    const auto id = calls_by_op.find(node.record_id);
    if (id == calls_by_op.end() || node.record_id == 0 ||
        notes.calls.at(id->second).name != node.name) {
      continue;
    }
    const CallNote& note = notes.calls.at(id->second);
    Collective& collective = call.collective;
    if (const auto reduction = ParseReduction(note.reduction)) collective.reduction = reduction;
    if (notes.is_closed && !call.blocks.value) {
      call.safe_from = first_node_after(known_ends.at(id->second));
    }
    call.only_reads = OnlyReads(collective, note, notes);
    // nccl2 does not record every wait.
    if (note.wait_ended && !has_wait[&call - log.calls.data()]) {
      call.waited_before = std::max(first_node_after(*note.wait_ended), call.node + 1);
    }
    if (collective.is_from_nccl) continue;  // record_param_comms already gave the fields below.
    if (const auto group = notes.groups.find(note.group); group != notes.groups.end()) {
      collective.group.name = note.group;
      collective.group.size = group->second.members.size();
    }
    if (collective.kind == CollectiveKind::kRecvAnySource) collective.peer = note.sender;
    if (notes.is_dry_run) collective.state = CallState::kUnknown;
    if (note.wait_ended) collective.state = CallState::kEnded;
  }
}

}  // namespace et
