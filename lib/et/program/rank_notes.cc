#include "et/program/rank_notes.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "et/ops/labels.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

template <typename Map>
const typename Map::mapped_type* NoteOf(const Map& notes, const Node& node) {
  const auto found = notes.find(node.record_id);
  return found != notes.end() && node.record_id != 0 ? &found->second : nullptr;
}

// A number that was edited in the trace stays as it is.
void MakeExact(Value& value, double exact) {
  constexpr double kRounding = 1e-6;
  if (value.is(Value::Kind::kDouble) && std::abs(value.number().value_or(0) - exact) <= kRounding) {
    value = Value::Double(exact);
  }
}

}  // namespace

const OperatorNote* RankNotes::About(const Node& node) const {
  return notes_ ? NoteOf(notes_->operators, node) : nullptr;
}

const InputNotes* RankNotes::InputsOf(const Node& node) const {
  return notes_ ? NoteOf(notes_->inputs, node) : nullptr;
}

const SourceLocation* RankNotes::Locate(const Trace& trace, const CallTree& tree,
                                        NodeIndex node) const {
  for (; notes_ && node != kNoNode; node = tree.parent(node)) {
    const OperatorNote* const note = About(trace.nodes[node]);
    if (note != nullptr && note->place >= 0) return notes_->FindPlace(note->place);
  }
  return nullptr;
}

Trace RankNotes::WithExactNumbers(Trace trace) {
  if (!notes_) return trace;
  for (Node& node : trace.nodes) {
    node.has_exact_numbers = About(node) != nullptr;
    const InputNotes* const noted = InputsOf(node);
    if (noted == nullptr || noted->floats.empty()) continue;
    std::vector<Value>& inputs = values_.emplace_back(node.inputs.begin(), node.inputs.end());
    for (const auto& [argument, floats] : noted->floats) {
      if (argument >= inputs.size()) break;
      const std::span<const Value> rounded = inputs[argument].items();
      if (rounded.size() != floats.size()) {
        MakeExact(inputs[argument], floats.front());
        continue;
      }
      std::vector<Value>& items = values_.emplace_back(rounded.begin(), rounded.end());
      for (std::size_t i = 0; i < items.size(); ++i) MakeExact(items[i], floats[i]);
      inputs[argument] = Value::List(items);
    }
    node.inputs = inputs;
  }
  return trace;
}

// Launches are numbered with room between them for an event and a wait.
DeviceActivity RankNotes::Activity(const Trace& trace) const {
  DeviceActivity activity;
  if (!notes_ || !notes_->is_on_gpu) return activity;
  constexpr std::int64_t kRoom = 4;
  for (const Node& node : trace.nodes) {
    const OperatorNote* const note = About(node);
    if (note == nullptr || !note->stream || IsLabel(node) || OnlyViews(node) ||
        OnlyAllocates(node)) {
      continue;
    }
    const std::int64_t launch = node.record_id * kRoom;
    activity.work.push_back({launch, *note->stream, note->begin_us, note->begin_us});
    activity.launches[node.id] = {launch};
  }
  std::map<std::int64_t, EventNote> recorded;
  for (const EventNote& event : notes_->events) {
    if (!event.waits) {
      recorded[event.event] = event;
    } else if (const auto record = recorded.find(event.event); record != recorded.end()) {
      activity.waits.push_back({(event.after * kRoom) + 2, event.stream,
                                (record->second.after * kRoom) + 1, record->second.stream});
    }
  }
  return activity;
}

std::optional<std::string> FindOtherRun(const Notes& notes, const Trace& trace) {
  const Origin& origin = trace.origin;
  if (notes.keeps_latest) return "they are of the hang mode, which writes no trace";
  if (origin.pid == 0) return std::nullopt;  // It was cut off before it said.
  if (origin.pid != notes.pid) {
    return fmt::format("process {} wrote them, and process {} the trace", notes.pid, origin.pid);
  }
  if (origin.start_ms < notes.began_ms ||
      origin.start_ms > notes.observing_ms.value_or(origin.start_ms)) {
    return "they were begun at another time than the trace";
  }
  return std::nullopt;
}

}  // namespace et
