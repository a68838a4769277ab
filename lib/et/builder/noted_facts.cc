#include <fmt/format.h>

#include <cmath>

#include "et/builder/facts.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

// Replaces a float that the trace rounded with `exact`. If they differ by more than rounding, the
// trace was edited, so its value is kept.
void MakeExact(Value& value, double exact) {
  constexpr double kRounding = 1e-6;
  if (value.is(Value::Kind::kDouble) && std::abs(value.number().value_or(0) - exact) <= kRounding) {
    value = Value::Double(exact);
  }
}

void AddExactFloats(const InputNotes& noted, Node& node, TraceArena& arena) {
  const std::span<Value> inputs = arena.CopyArray(node.inputs);
  for (const auto& [argument, floats] : noted.floats) {
    if (argument >= inputs.size()) break;
    if (inputs[argument].items().size() != floats.size()) {
      MakeExact(inputs[argument], floats.front());
      continue;
    }
    const std::span<Value> items = arena.CopyArray(inputs[argument].items());
    for (std::size_t i = 0; i < items.size(); ++i) MakeExact(items[i], floats[i]);
    inputs[argument] = Value::List(items);
  }
  node.inputs = inputs;
}

// Returns the noted torch.backends settings. A CPU job's GPU settings had no effect, so stay unset.
KernelSwitches NotedSwitches(const Notes& notes) {
  const auto noted = [&](const std::string& name) {
    const auto found = notes.switches.find(name);
    return found != notes.switches.end() ? std::optional(found->second) : std::nullopt;
  };
  if (!notes.is_on_gpu) return {.mkldnn_enabled = noted("mkldnn")};
  return {.cudnn_enabled = noted("cudnn"),
          .cudnn_benchmark = noted("cudnn_benchmark"),
          .cudnn_deterministic = noted("cudnn_deterministic"),
          .cudnn_allows_tf32 = noted("cudnn_tf32"),
          .matmul_allows_tf32 = noted("matmul_tf32"),
          .flash_attention = noted("flash_attention"),
          .efficient_attention = noted("efficient_attention"),
          .cudnn_attention = noted("cudnn_attention"),
          .math_attention = noted("math_attention")};
}

using NotedPlaces = std::unordered_map<std::int64_t, const SourceLocation*>;

void AddGapsAndChanges(const Notes& notes, NotedPlaces& places, Program& program) {
  if (notes.gaps.empty() && notes.changes.empty() && notes.stalls.empty()) return;
  std::unordered_map<std::int64_t, NodeIndex> nodes;
  for (NodeIndex index = 0; index < std::ssize(program.nodes); ++index) {
    nodes.try_emplace(program.nodes[index].record_id, index);  // Added nodes repeat their label's.
  }
  nodes.erase(0);
  for (const StallNote& stall : notes.stalls) {
    if (program.nodes.empty()) break;
    program.stalls.push_back(
        {stall.call, nodes.contains(stall.after) ? nodes[stall.after] : 0, places[stall.place]});
  }
  for (const GapNote& gap : notes.gaps) {
    // In a job with collectives, time on other threads may be Gloo's work.
    if (gap.is_on_other_threads && !notes.calls.empty()) continue;
    program.times.gaps.push_back(
        {gap.us, nodes.contains(gap.op) ? nodes[gap.op] : kNoNode, places[gap.place]});
  }
  for (const ChangeNote& change : notes.changes) {
    if (!nodes.contains(change.op) || change.storage < 0 || change.storage >= kFirstNotedStorage) {
      continue;
    }
    std::int64_t storage = kFirstNotedStorage + change.storage;
    // The builder gives a compiled graph's results other ids, which their readers then have.
    const Node& node = program.nodes[nodes[change.op]];
    if (const OperatorNote* const note = NoteOf(notes.operators, node)) {
      const TensorList inputs = TensorsOf(node.inputs);
      const auto position =
          std::ranges::find(note->input_storages, change.storage) - note->input_storages.begin();
      if (inputs.size() == note->input_storages.size() && position < std::ssize(inputs)) {
        storage = inputs[position]->storage;
      }
    }
    program.changed_storages.push_back(
        {storage, nodes.contains(change.since) ? nodes[change.since] : kNoNode, nodes[change.op],
         change.is_at_end});
  }
}

ReplicaFacts ReplicaFactsOf(const ReplicaNotes& notes, NodeSpan nodes) {
  ReplicaFacts facts{notes};
  for (ParameterNote& note : facts.notes.parameters) {
    for (ByteRange* range :
         {&note.before.values, &note.before.gradient, &note.after.values, &note.after.gradient}) {
      if (range->empty() || range->storage >= kFirstNotedStorage) {
        *range = {};
      } else {
        range->storage += kFirstNotedStorage;
      }
    }
  }
  for (const DigestNote& note : notes.digests) facts.nodes[note.op] = kNoNode;
  for (const BranchNote& note : notes.branches) {
    facts.nodes[note.read] = facts.nodes[note.call] = kNoNode;
  }
  for (const ReuseNote& note : notes.reuses) {
    facts.nodes[note.read] = facts.nodes[note.op] = kNoNode;
  }
  facts.nodes.erase(0);
  for (NodeIndex index = 0; index < std::ssize(nodes); ++index) {
    const auto wanted = facts.nodes.find(nodes[index].record_id);
    if (wanted != facts.nodes.end() && !nodes[index].is_added()) wanted->second = index;
  }
  return facts;
}

void AddTimes(const Notes& notes, JobTimes& times) {
  times = {.work_source = TimeSource::kNotes,
           .host_source = notes.is_closed ? TimeSource::kNotes : TimeSource::kNone,
           .backend_calls = notes.backend_times,
           .is_on_gpu = notes.is_on_gpu,
           .threads = notes.threads,
           .unrecorded_step_ms = notes.unrecorded_step_ms,
           .unrecorded_page_faults = notes.unrecorded_page_faults,
           .device_waits = notes.device_waits,
           .core_wait_share = notes.core_wait_share,
           .noted_us = notes.recorded_us};
  if (notes.is_dry_run) times.work_source = times.host_source = TimeSource::kNone;
  if (notes.is_on_gpu) times.device_syncs = notes.syncs;
  if (notes.has_whole_step && notes.edges_us.size() == 2) {
    times.edges_us = {notes.edges_us.front(), notes.edges_us.back()};
  }
}

}  // namespace

// Replaces storage ids with the notes' storage numbers. The trace's ids are addresses, which are
// ambiguous: a storage that FSDP frees and refills may get the address of a tensor that still looks
// alive. In a node without a note, such as Gloo's, an address means the storage that last had it.
void AddNotedArguments(const Notes& notes, Builder& builder) {
  std::unordered_map<std::int64_t, std::int64_t> latest;
  const auto renumber = [&](std::span<const Value> values, std::span<const std::int64_t> numbers) {
    const bool are_noted = numbers.size() == CountTensors(values);
    auto number = numbers.begin();
    return builder.WithStorages(values, [&](const RecordedTensor& tensor) {
      std::int64_t& id = latest.try_emplace(tensor.storage, tensor.storage).first->second;
      if (!are_noted) return id;
      const std::int64_t noted = *number++;
      return id = noted >= 0 && noted < kFirstNotedStorage ? kFirstNotedStorage + noted
                                                           : tensor.storage;
    });
  };
  const OperatorNote none;
  for (Node& node : builder.program().nodes) {
    const OperatorNote* const note = NoteOf(notes.operators, node);
    node.has_exact_numbers = note != nullptr;
    const InputNotes* const inputs = NoteOf(notes.inputs, node);
    if (inputs != nullptr && !inputs->floats.empty()) {
      AddExactFloats(*inputs, node, builder.arena());
    }
    builder.SetInputs(node, renumber(node.inputs, (note != nullptr ? *note : none).input_storages));
    node.outputs = renumber(node.outputs, (note != nullptr ? *note : none).output_storages);
  }
}

void AddNotedFacts(const Notes& notes, Program& program) {
  NotedPlaces places;
  for (const auto& [id, place] : notes.places) places[id] = &program.places.emplace_back(place);
  AddTimes(notes, program.times);
  for (const auto& [us, id] : notes.positions) {
    if (const SourceLocation* const place = places[id]) program.times.positions[us] = place;
  }
  if (notes.is_closed) AddGapsAndChanges(notes, places, program);
  program.node_facts.resize(program.nodes.size());
  for (NodeIndex index = 0; index < std::ssize(program.nodes); ++index) {
    const Node& node = program.nodes[index];
    if (const InputNotes* const inputs = NoteOf(notes.inputs, node)) {
      program.noted_inputs[index] = *inputs;
    }
    const OperatorNote* const note = NoteOf(notes.operators, node);
    if (note == nullptr) continue;
    NodeFacts& facts = program.node_facts[index] = {.host = note->host};
    if (note->place >= 0) facts.place = places[note->place];
    if (!notes.is_on_gpu && !notes.is_dry_run) facts.work_us = note->duration_us;
  }
  program.switches = NotedSwitches(notes);
  program.is_dry_run = notes.is_dry_run;
  program.world_axes = notes.world_axes;
  program.dry_run = notes.dry_run;
  program.host = notes.host;
  if (notes.replicas && notes.has_whole_step) {
    program.replicas = ReplicaFactsOf(*notes.replicas, program.nodes);
    program.replicas->notes.later = (notes.later ? *notes.later : notes).later_digests;
  }
  if (notes.later) {
    std::ranges::copy(notes.later->host.steps, std::back_inserter(program.host.steps));
  }
  for (const auto& [id, count] : notes.unknown_reads) {
    const SourceLocation* const place = places[id];
    const bool has_line = place != nullptr && !place->file.empty();
    program.unknown_reads[has_line ? fmt::format("{}:{}", place->file, place->line) : "reads"] +=
        count;
  }
}

void AddStreamPriorities(const Notes& notes, Program& program) {
  const auto add = [&](const Node& caller, const Node& launcher) {
    const OperatorNote* const note = NoteOf(notes.operators, caller);
    const auto use = program.streams.uses.find(launcher.id);
    if (note != nullptr && note->stream && notes.stream_priorities.contains(*note->stream) &&
        use != program.streams.uses.end()) {
      program.streams.priorities[use->second.stream] = notes.stream_priorities.at(*note->stream);
    }
  };
  if (notes.stream_priorities.empty()) return;
  for (const Node& node : program.nodes) {
    if (IsAten(node.name)) add(node, node);
  }
  // Only a blocking collective runs on the stream that it was called on.
  for (const RecordedCall& call : program.comms.calls) {
    if (call.blocks.value) add(program.nodes[call.outer], program.nodes[call.node]);
  }
}

// Launches, event records and waits share one rising sequence of ids. A launch's id is its record
// id times kIdsPerLaunch, which leaves ids free for the records and waits around it.
DeviceActivity NotedActivity(const Notes& notes, const Program& program) {
  if (!notes.is_on_gpu) return {};
  const NodeSpan nodes = program.nodes;
  const RecordedComms& log = program.comms;
  constexpr std::int64_t kIdsPerLaunch = 4;
  DeviceActivity activity{.has_all_waits = true};
  const auto launch = [&](const Node& node, const OperatorNote& note, std::int64_t stream,
                          bool is_nccl) {
    activity.work.push_back(
        {node.record_id * kIdsPerLaunch, stream, note.begin_us, note.begin_us + 1, is_nccl});
    activity.launches[node.id] = {node.record_id * kIdsPerLaunch};
  };
  for (const Node& node : nodes) {
    const OperatorNote* const note = NoteOf(notes.operators, node);
    if (note != nullptr && note->stream && !IsLabel(node) && !IsC10dOperator(node) &&
        !OnlyViews(node) && !OnlyAllocates(node) && !IsHint(node)) {
      launch(node, *note, *note->stream, /*is_nccl=*/false);
    }
  }
  // An asynchronous collective runs on its group's stream, which first waits for the caller's.
  std::map<std::string_view, std::int64_t> group_streams;
  std::vector<std::optional<StreamWait>> ends;
  std::unordered_map<std::int64_t, std::int64_t> waits_ended;  // By the call's `op`.
  for (const auto& [id, call] : notes.calls) {
    if (call.wait_ended) waits_ended[call.op] = *call.wait_ended;
  }
  for (const RecordedCall& call : log.calls) {
    const Node& node = nodes[call.node];
    const OperatorNote* const note = NoteOf(notes.operators, nodes[call.outer]);
    std::optional<StreamWait>& end = ends.emplace_back();
    if (note == nullptr || !note->stream) continue;
    std::int64_t stream = *note->stream;
    if (!call.blocks.value) {
      const std::int64_t id = node.record_id * kIdsPerLaunch;
      stream = group_streams
                   .try_emplace(call.collective.group.name,
                                StreamWait::kAll - 1 - std::ssize(group_streams))
                   .first->second;
      activity.waits.push_back({id - 1, stream, id - 2, *note->stream});
      end = StreamWait{.record = id + 1, .awaited_stream = stream};
      // A wait that left no node, as in a dry run, is taken to be on the caller's stream.
      if (const auto ended = waits_ended.find(nodes[call.outer].record_id);
          call.waited_before && ended != waits_ended.end()) {
        activity.waits.push_back(
            {(ended->second * kIdsPerLaunch) + 2, *note->stream, id + 1, stream});
      }
    }
    launch(node, *note, stream, /*is_nccl=*/true);
  }
  for (const RecordedWait& wait : log.waits) {
    for (const std::size_t call : wait.calls) {
      const OperatorNote* const note = NoteOf(notes.operators, nodes[wait.node]);
      const std::optional<StreamWait>& end = ends[call];
      if (!end || note == nullptr || !note->stream) continue;
      activity.waits.push_back({(nodes[wait.node].record_id * kIdsPerLaunch) + 2, *note->stream,
                                end->record, end->awaited_stream});
    }
  }
  std::map<std::int64_t, EventNote> recorded;
  for (const EventNote& event : notes.events) {
    if (!event.waits) {
      recorded[event.event] = event;
    } else if (const auto record = recorded.find(event.event); record != recorded.end()) {
      activity.waits.push_back({(event.after * kIdsPerLaunch) + 2, event.stream,
                                (record->second.after * kIdsPerLaunch) + 1, record->second.stream});
    }
  }
  return activity;
}

}  // namespace et
