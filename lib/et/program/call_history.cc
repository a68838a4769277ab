#include "et/program/call_history.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "et/ops/comm_ops.h"

namespace et {
namespace {

Collective SignatureOfNote(const CallNote& note, CollectiveKind kind) {
  Collective call{.kind = kind,
                  .in_numel = note.in_numel,
                  .out_numel = IsInPlace(kind) ? note.in_numel : note.out_numel,
                  .root = note.root,
                  .peer = note.peer ? note.peer : note.sender,
                  .tag = note.tag,
                  .reduction = ParseReduction(note.reduction),
                  .group = {.name = note.group}};
  call.SetDTypes(note.dtypes);
  return call;
}

// A wait on a GPU only holds back a stream, and so says nothing of the call's end.
CallState StateOfNote(const CallNote& note) {
  if (note.wait_ended) return note.is_on_gpu ? CallState::kUnknown : CallState::kEnded;
  return note.wait_began ? CallState::kBlocked : CallState::kUnknown;
}

}  // namespace

CallHistory MakeCallHistory(const Notes& notes, const Trace& trace, const CommLog& log) {
  CallHistory history{.world_size = notes.world_size,
                      .is_closed = notes.is_closed,
                      .has_whole_step = notes.has_whole_step,
                      .has_exited = notes.has_exited,
                      .idle_s = notes.idle_s};
  for (const auto& [name, group] : notes.groups) {
    history.groups.push_back({.name = name, .members = group.members});
  }
  std::unordered_map<std::int64_t, int> places;
  const auto keep_place = [&](std::int64_t place) {
    const SourceLocation* const location = notes.FindPlace(place);
    if (location == nullptr) return -1;
    const auto [entry, is_new] = places.try_emplace(place, history.places.size());
    if (is_new) history.places.push_back(*location);
    return entry->second;
  };
  history.idle_place = keep_place(notes.idle_place);
  if (notes.usual_idle_s.contains(notes.idle_place)) {
    history.usual_idle_s = notes.usual_idle_s.at(notes.idle_place);
  }

  std::unordered_map<std::int64_t, NodeId> nodes;
  for (const RecordedCall& call : log.calls) {
    nodes[trace.nodes[call.outer].record_id] = call.collective.node;
  }
  const auto key_of = [](const CallNote& note) {
    return std::tie(note.name, note.group, note.dtypes, note.in_numel, note.out_numel, note.root,
                    note.peer, note.sender, note.tag, note.reduction);
  };
  std::map<decltype(key_of(CallNote())), int> signatures;
  std::vector<std::int64_t> ids;
  for (const auto& [id, note] : notes.calls) {
    const auto form = FindC10dOperator(note.name);
    if (!form || !notes.groups.contains(note.group)) continue;
    const auto [signature, is_new] =
        signatures.try_emplace(key_of(note), history.signatures.size());
    if (is_new) history.signatures.push_back(SignatureOfNote(note, form->first));
    const auto node = note.op != 0 ? nodes.find(note.op) : nodes.end();
    history.calls.push_back(
        {.signature = signature->second,
         .place = keep_place(note.place),
         .wait_place = keep_place(note.wait_place),
         .turn = note.turn,
         .number = note.number,
         .node = node != nodes.end() ? std::optional(node->second) : std::nullopt,
         .state = StateOfNote(note),
         .has_failed = note.has_failed,
         .is_in_forward = note.is_in_forward});
    ids.push_back(id);
  }
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const CallNote& note = notes.calls.at(ids[i]);
    if (!note.wait_began) continue;
    history.calls[i].waited_after =
        std::ranges::lower_bound(ids, note.calls_before_wait) - ids.begin();
  }
  return history;
}

}  // namespace et
