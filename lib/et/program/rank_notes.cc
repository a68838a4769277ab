#include "et/program/rank_notes.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "et/ops/comm_ops.h"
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

template <typename Choice>
std::span<const Value> RankNotes::Renumbered(std::span<const Value> values, const Choice& choose) {
  if (CountTensors(values) == 0) return values;
  std::vector<Value>& copies = values_.emplace_back(values.begin(), values.end());
  for (Value& value : copies) {
    if (const RecordedTensor* const tensor = value.tensor()) {
      tensors_.emplace_back(*tensor).storage = choose(*tensor);
      value = Value::Tensor(&tensors_.back());
    } else if (value.is(Value::Kind::kList)) {
      value = Value::List(Renumbered(value.items(), choose));
    }
  }
  return copies;
}

// FSDP frees and refills a storage, which so takes the addresses of tensors that the trace seems
// still to hold. A node without a note, such as Gloo's, has what its addresses last stood for.
Trace RankNotes::WithTrueStorages(Trace trace) {
  if (!notes_) return trace;
  constexpr std::int64_t kFirstId = std::int64_t{1} << 32;  // Above any of the trace's own.
  std::unordered_map<std::int64_t, std::int64_t> latest;
  const auto renumber = [&](std::span<const Value> values, std::span<const std::int64_t> numbers) {
    const bool are_noted = numbers.size() == CountTensors(values);
    auto number = numbers.begin();
    return Renumbered(values, [&](const RecordedTensor& tensor) {
      std::int64_t& id = latest.try_emplace(tensor.storage, tensor.storage).first->second;
      if (!are_noted) return id;
      const std::int64_t noted = *number++;
      return id = noted >= 0 && noted < kFirstId ? kFirstId + noted : tensor.storage;
    });
  };
  const OperatorNote none;
  for (Node& node : trace.nodes) {
    const OperatorNote& note = About(node) != nullptr ? *About(node) : none;
    node.inputs = renumber(node.inputs, note.input_storages);
    node.outputs = renumber(node.outputs, note.output_storages);
  }
  return trace;
}

// Launches are numbered with room between them for an event and a wait.
DeviceActivity RankNotes::Activity(const Trace& trace, const CommLog& log) const {
  if (!notes_ || !notes_->is_on_gpu) return {};
  constexpr std::int64_t kRoom = 4;
  DeviceActivity activity{.has_all_waits = true};
  const auto launch = [&](const Node& node, const OperatorNote& note, std::int64_t stream,
                          bool is_nccl) {
    activity.work.push_back(
        {node.record_id * kRoom, stream, note.begin_us, note.begin_us + 1, is_nccl});
    activity.launches[node.id] = {node.record_id * kRoom};
  };
  for (const Node& node : trace.nodes) {
    const OperatorNote* const note = About(node);
    if (note != nullptr && note->stream && !IsLabel(node) && !IsC10dOperator(node) &&
        !OnlyViews(node) && !OnlyAllocates(node) && !IsHint(node)) {
      launch(node, *note, *note->stream, /*is_nccl=*/false);
    }
  }
  // A call that does not block runs on its group's stream, after what its caller's has been given.
  std::map<std::string_view, std::int64_t> own_streams;
  std::vector<std::optional<StreamWait>> ends;
  for (const RecordedCall& call : log.calls) {
    const Node& node = trace.nodes[call.node];
    const OperatorNote* const note = About(trace.nodes[call.outer]);
    std::optional<StreamWait>& end = ends.emplace_back();
    if (note == nullptr || !note->stream) continue;
    std::int64_t stream = *note->stream;
    if (!call.blocks.value) {
      const std::int64_t id = node.record_id * kRoom;
      stream = own_streams
                   .try_emplace(call.collective.group.name,
                                StreamWait::kAll - 1 - std::ssize(own_streams))
                   .first->second;
      activity.waits.push_back({id - 1, stream, id - 2, *note->stream});
      end = StreamWait{.record = id + 1, .awaited_stream = stream};
    }
    launch(node, *note, stream, /*is_nccl=*/true);
  }
  for (const RecordedWait& wait : log.waits) {
    for (const std::size_t call : wait.calls) {
      const OperatorNote* const note = About(trace.nodes[wait.node]);
      const std::optional<StreamWait>& end = ends[call];
      if (!end || note == nullptr || !note->stream) continue;
      activity.waits.push_back({(trace.nodes[wait.node].record_id * kRoom) + 2, *note->stream,
                                end->record, end->awaited_stream});
    }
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
