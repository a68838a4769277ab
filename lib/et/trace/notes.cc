#include "et/trace/notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/trace/json_tape.h"
#include "et/trace/kineto.h"
#include "et/trace/note_line.h"

namespace et {
namespace {

class NotesReader {
 public:
  Status ReadHeader(const NoteLine& record) {
    const auto version = record.Integer("et_replay_notes");
    if (!version) return TraceError("it does not start as notes do");
    if (version != kNotesVersion) {
      return TraceError(fmt::format("it has version {}; upgrade et_replay", *version));
    }
    notes.pid = record.Integer("pid").value_or(0);
    notes.began_ms = record.Integer("began_ms").value_or(0);
    notes.rank = record.Int32("rank").value_or(0);
    notes.world_size = std::clamp(record.Int32("world_size").value_or(1), 1, kMaxRanks);
    notes.keeps_latest = record.Flag("hang_mode");
    notes.is_dry_run = record.Flag("dry_run");
    notes.dry_run = {record.Flag("some_ranks"), record.Flag("untraced"), record.Flag("late"),
                     record.Flag("split") ? record.Text("run") : ""};
    notes.lacks_checked_steps = record.Flag("checks_steps");
    notes.host.python_version = record.Text("python");
    notes.host.gpu = record.Text("gpu");
    notes.is_of_block = record.Text("run").empty();
    notes.threads = std::max(record.Int32("threads").value_or(1), 1);
    notes.unrecorded_step_ms = record.Number("unrecorded_step_ms");
    notes.unrecorded_page_faults = record.Integer("unrecorded_page_faults").value_or(0);
    record.ForEachMember("switches", [&](std::string_view name, const JsonToken& value) {
      notes.switches[std::string(name)] = value.integer != 0;
    });
    return Ok();
  }

  // A record's kind is its first key. Unknown kinds, which a later release may add, are ignored.
  void Read(const JsonToken& object, const std::string& line) {
    if (object.size == 0) return;
    const std::string_view kind = object.first_child()->text;
    const NoteLine record(&object);
    const std::int64_t id = record.Integer(kind).value_or(0);
    if (kind == "op") return ReadOperator(id, record);
    if (IsOneOf(kind, {"storage", "owner", "swept", "kept_after"})) {
      return ReadMemory(kind, id, record);
    }
    if (IsOneOf(kind, {"python", "step", "graph_break"})) return ReadHostWork(kind, record);
    if (IsOneOf(kind, {"digest", "digest_key", "rank_set", "parameter", "reused", "branch"})) {
      return ReadReplicas(kind, id, record);
    }
    if (IsOneOf(kind, {"checked_step", "gpu_memory"})) return ReadDryRun(kind, id, record);
    if (kind == "inputs") return ReadInputs(notes.inputs[id], record);
    if (kind == "call") return ReadCall(notes.calls[id], record);
    if (IsOneOf(kind, {"wait", "waited", "released"})) return ReadWait(kind, id, record);
    if (IsOneOf(kind, {"region", "function", "backward", "triton"})) {
      return ReadCode(kind, notes.code[id], record, line);
    }
    const std::int64_t place = record.PlaceId();
    if (kind == "graph") {
      notes.graphs[id] = line;
    } else if (kind == "python_kernels") {
      notes.has_python_kernels = record.Flag(kind);
    } else if (kind == "all_graphs") {
      notes.has_all_graphs = record.Flag(kind);
    } else if (kind == "place") {
      notes.places[id] = record.Location();
    } else if (kind == "group") {
      GroupNote& group =
          notes.groups[record.Text(kind)] = {.description = record.Text("description")};
      for (const std::int64_t rank : record.Integers("ranks")) {
        group.members.push_back(NoteLine::ClampToInt32(rank));
      }
    } else if (kind == "gap_ns") {
      notes.gaps.push_back({record.Microseconds(kind), record.Integer("in").value_or(0), place,
                            record.Flag("other_threads")});
    } else if (kind == "changed") {
      notes.changes.push_back({id, record.Integer("since").value_or(0),
                               record.Integer("op").value_or(0), record.Flag("at_end")});
    } else if (kind == "heavier_step") {
      notes.heavier_steps.push_back(
          {id, record.Integer("calls").value_or(0), record.Integer("recorded_calls").value_or(0),
           record.Integer("steps_to_record").value_or(0), record.Flag("evaluates")});
    } else if (kind == "digests_after") {
      LaterDigests& later = notes.later_digests.emplace_back(id, record.Integers("digests"));
      record.ForEachMember("calls", [&](std::string_view group, const JsonToken& count) {
        later.calls[std::string(group)] = count.integer;
      });
    } else if (kind == "world_axis") {
      notes.world_axes.push_back(record.Text(kind));
    } else if (kind == "captured_after") {
      notes.captured_after = notes.captured_after.value_or(id);
    } else if (kind == "raised") {
      notes.raised_at = place;
    } else if (kind == "record_event" || kind == "wait_event") {
      notes.events.push_back({kind == "wait_event", id,
                              record.Integer("stream").value_or(StreamWait::kAll),
                              record.Integer("after").value_or(0)});
    } else if (kind == "stall") {
      notes.stalls.push_back({record.Text(kind), record.Amount("after"), place});
    } else if (kind == "unknown_read") {
      ++notes.unknown_reads[place];
    } else if (kind == "et_replay_notes" && ReadHeader(record).ok()) {
      // A dry run writes a second header where its step begins. Reset memory, events and code.
      notes.storages.clear();
      notes.owners.clear();
      notes.events.clear();
      notes.stalls.clear();
      notes.code.clear();
    } else if (kind == "call_ended_ns") {
      notes.backend_times.push_back({record.Microseconds("began_ns"), record.Microseconds(kind)});
    } else if (kind == "synced_ns") {
      notes.device_waits.push_back({record.Microseconds("began_ns"), record.Microseconds(kind)});
    } else if (kind == "priority_of") {
      notes.stream_priorities[id] =
          static_cast<int>(std::clamp(record.Number("priority").value_or(0), -100.0, 0.0));
    } else if (kind == "edge_ns") {
      notes.edges_us.push_back(record.Microseconds(kind));
    } else if (kind == "position_ns") {
      notes.positions.emplace_back(record.Microseconds(kind), place);
    } else if (kind == "sync") {
      notes.syncs.push_back(id);
    } else if (kind == "idle_s") {
      notes.idle_s = record.Number(kind).value_or(0);
      notes.idle_place = place;
      // After a time-out NCCL aborts its kernels, so a later record that names no call is ignored.
      if (const auto call = record.Integer("unfinished")) notes.unfinished_call = call;
    } else if (kind == "observing_ms") {
      notes.observing_ms = id;
    } else if (kind == "idle_optimizer") {
      notes.idle_optimizers.push_back(id);
    } else if (kind == "exited") {
      notes.has_exited = true;
    } else if (kind == "failed") {
      notes.has_failed = true;
    } else if (kind == "end") {
      notes.is_closed = true;
      notes.has_whole_step = record.Flag(kind);
      notes.recorded_us = record.Microseconds("ns");
      notes.core_wait_share = std::clamp(record.Number("core_wait_share").value_or(0), 0.0, 1.0);
    }
  }

  Notes Finish() && {
    std::ranges::sort(notes.syncs);
    std::ranges::sort(notes.device_waits, {}, &HostTimes::end_us);
    if (notes.has_exited && !notes.checked_steps.empty()) {
      notes.dry_run.last_step = notes.checked_steps.back().number - 1;
    }
    if (notes.is_dry_run) {
      notes.gaps.clear();
      notes.unrecorded_step_ms.reset();
    }
    return std::move(notes);
  }

  Notes notes;

 private:
  static std::optional<HostTimes> ReadHostTimes(const NoteLine& record) {
    std::array<double, 4> us = {};
    std::size_t count = 0;
    NoteLine::ForEachItem(record.Find("host_ns"), [&](const JsonToken& ns) {
      us.at(count++ % us.size()) = static_cast<double>(ns.integer) / 1000;
    });
    if (count != us.size()) return std::nullopt;
    return HostTimes{us[0], us[1], us[2], us[3]};
  }

  void ReadOperator(std::int64_t op, const NoteLine& record) {
    OperatorNote& note = notes.operators[op];
    note = {.begin_us = record.Microseconds("at_ns"),
            .duration_us = record.Microseconds("ns"),
            .place = record.PlaceId(),
            .stream = record.Integer("stream"),
            .input_storages = record.Integers<SmallVector<std::int64_t>>("takes"),
            .output_storages = record.Integers<SmallVector<std::int64_t>>("gives"),
            .host = ReadHostTimes(record)};
    notes.is_on_gpu = notes.is_on_gpu || note.stream;
  }

  static void ReadCode(std::string_view kind, CodeNote& note, const NoteLine& record,
                       const std::string& line) {
    using enum CodeNote::Kind;
    if (kind == "region") {
      note = {kGraph, record.Integer("graph").value_or(-1)};
      return;
    }
    note = {kind == "triton"     ? kTriton
            : kind == "function" ? kFunction
                                 : kBackward,
            record.Integer("forward").value_or(0),
            record.Text(kind == "triton" ? "file" : "module"),
            record.Text("name"),
            record.Integer("inputs").value_or(0),
            record.Integers("mutated"),
            line};
  }

  static std::vector<std::int64_t> Sizes(const JsonToken* list) {
    std::vector<std::int64_t> sizes = NoteLine::IntegersOf(list);
    for (std::int64_t& size : sizes) size = std::max<std::int64_t>(size, 0);
    return sizes;
  }

  void ReadMemory(std::string_view kind, std::int64_t id, const NoteLine& record) {
    if (kind == "storage") {
      notes.storages.push_back({id, record.Amount("bytes"), record.Amount("op"),
                                record.Flag("older"), record.Flag("gpu")});
    } else if (kind == "owner") {
      notes.owners.push_back({id, record.Text("kind"), record.Location(), record.Text("name"),
                              record.Amount("elements")});
    } else if (kind == "swept") {
      notes.is_swept = true;
      if (record.Find("graph_only") != nullptr) notes.graph_only = record.Integers("graph_only");
    } else {
      notes.still_kept = record.Integers("storages");
      if (id == 1) notes.next_kept = Sizes(record.Find("new_sizes"));
    }
  }

  void ReadDryRun(std::string_view kind, std::int64_t id, const NoteLine& record) {
    if (kind == "gpu_memory") {
      notes.dry_run.gpu_memory = {
          record.Text("gpu"),          record.Amount("capacity"),
          record.Amount(kind),         record.Amount("reserved"),
          record.Amount("step"),       record.Location(),
          record.Text("place_of_gpu"), std::clamp(record.Number("fraction").value_or(1), 0.0, 1.0),
          record.Flag("named")};
      return;
    }
    notes.checked_steps.push_back({id, record.Amount("first_call"), record.Amount("calls")});
    notes.lacks_checked_steps = !record.Flag("last");
  }

  void ReadHostWork(std::string_view kind, const NoteLine& record) {
    if (kind == "python") {
      notes.host.python.push_back({record.Amount(kind), record.Location(), record.Text("function"),
                                   record.Text("callee"), record.Flag("in_loader"),
                                   record.Flag("in_worker")});
    } else if (kind == "graph_break") {
      notes.host.graph_breaks.emplace_back(record.Text(kind), record.Location());
    } else {
      StepNote& step = notes.host.steps.emplace_back(record.Integer(kind).value_or(-1));
      step.counts = Sizes(record.Find("counts"));
      record.ForEachMember("shapes", [&](std::string_view name, const JsonToken& shape) {
        step.shapes[std::string(name)] = Sizes(&shape);
      });
      NoteLine::ForEachItem(record.Find("compilations"), [&](const JsonToken& item) {
        if (!item.is(JsonToken::Kind::kObject)) return;
        const NoteLine each(&item);
        step.compilations.push_back({each.Location(), each.Text("function"), each.Text("guard"),
                                     each.Flag("again"), each.Flag("for_sizes")});
      });
    }
  }

  static ParameterNote::Memory ReadRanges(const JsonToken* list) {
    std::vector<ByteRange> ranges;
    NoteLine::ForEachItem(list, [&](const JsonToken& item) {
      const std::vector<std::int64_t> numbers = Sizes(&item);
      ranges.push_back(numbers.size() == 3 ? ByteRange{numbers[0], numbers[1], numbers[2]}
                                           : ByteRange());
    });
    ranges.resize(2);
    return {ranges[0], ranges[1]};
  }

  void ReadReplicas(std::string_view kind, std::int64_t id, const NoteLine& record) {
    if (kind == "digest_key") notes.replicas = {id, record.Flag("first_step")};
    if (!notes.replicas) return;
    ReplicaNotes& replicas = *notes.replicas;
    const auto sets = [&](std::string_view key) {
      std::vector<std::int64_t> numbers = record.Integers(key);
      std::erase_if(numbers, [&](std::int64_t set) { return !replicas.rank_sets.contains(set); });
      return numbers;
    };
    const auto digest = [&](std::string_view key, std::string_view drawn) {
      const std::optional<std::int64_t> value = record.Integer(key);
      return value ? std::optional(ParameterNote::Digest{*value, record.Flag(drawn)})
                   : std::nullopt;
    };
    if (kind == "digest") {
      replicas.digests.push_back(
          {record.Amount("op"), record.Integer("input"), record.Amount("site"), id});
    } else if (kind == "rank_set") {
      std::set<int> ranks;
      for (const std::int64_t rank : Sizes(record.Find("ranks"))) {
        ranks.insert(NoteLine::ClampToInt32(rank));
      }
      replicas.rank_sets[id].assign(ranks.begin(), ranks.end());
    } else if (kind == "parameter") {
      const std::string split = record.Text("tensor_parallel");
      replicas.parameters.push_back(
          {record.Text(kind), ReadRanges(record.Find("before")), ReadRanges(record.Find("after")),
           sets("replicas"), sets("shards"),
           split.empty() ? std::nullopt : std::optional(split == "sharded"),
           record.Flag("embedding"), digest("digest", "drawn"), digest("initial", "initial_drawn"),
           record.Integer("history")});
    } else if (kind == "reused") {
      replicas.reuses.push_back({id, record.Amount("op"), record.Amount("element")});
    } else if (kind == "branch") {
      replicas.branches.push_back({id, record.Amount("guards"), record.Location()});
    }
  }

  static void ReadInputs(InputNotes& inputs, const NoteLine& record) {
    const auto each = [&](std::string_view key, const auto& read) {
      record.ForEachMember(key, [&](std::string_view name, const JsonToken& value) {
        if (const auto position = ParseInteger<std::size_t>(name)) read(*position, value);
      });
    };
    each("floats", [&](std::size_t position, const JsonToken& list) {
      NoteLine::ForEachItem(&list, [&](const JsonToken& item) {
        inputs.floats[position].push_back(NoteLine::NumberOf(item).value_or(0));
      });
    });
    each("numbers", [&](std::size_t position, const JsonToken& value) {
      if (const auto number = NoteLine::NumberOf(value)) inputs.numbers[position] = *number;
    });
    each("steering", [&](std::size_t position, const JsonToken& list) {
      inputs.steering[position] = NoteLine::IntegersOf(&list);
    });
    each("integers", [&](std::size_t position, const JsonToken& list) {
      inputs.integers[position] = NoteLine::IntegersOf(&list);
    });
  }

  void EndIdling() {
    if (notes.idle_s <= 0) return;
    notes.unfinished_call.reset();
    double& usual = notes.usual_idle_s[notes.idle_place];
    usual = std::max(usual, std::exchange(notes.idle_s, 0));
  }

  void ReadCall(CallNote& call, const NoteLine& record) {
    EndIdling();
    call = {.op = record.Integer("op").value_or(0),
            .name = record.Text("name"),
            .group = record.Text("group"),
            .turn = record.Integer("turn").value_or(0),
            .number = record.Integer("number").value_or(-1),
            .in_numel = record.Integers("inputs"),
            .out_numel = record.Integers("outputs"),
            .in_splits = record.Integers("input_splits"),
            .out_splits = record.Integers("output_splits"),
            .rows = record.Integers("rows"),
            .root = record.Int32("root"),
            .peer = record.Int32("peer"),
            .tag = record.Int32("tag").value_or(0),
            .reduction = record.Text("reduction"),
            .place = record.PlaceId(),
            .is_in_forward = record.Flag("in_forward"),
            .is_from_python = record.Flag("from_python"),
            .is_on_gpu = record.Flag("gpu")};
    NoteLine::ForEachItem(record.Find("dtypes"), [&](const JsonToken& name) {
      const auto known = std::ranges::find(KnownDTypes(), name.text, &DTypeInfo::name);
      call.dtypes.push_back(known != KnownDTypes().end() ? known->dtype : DType::kUnknown);
    });
  }

  void ReadWait(std::string_view kind, std::int64_t id, const NoteLine& record) {
    const auto found = notes.calls.find(id);
    if (kind != "released" && !record.Flag("failed")) EndIdling();
    if (found == notes.calls.end()) return;
    CallNote& call = found->second;
    const std::int64_t after = record.Integer("after").value_or(0);
    if (kind == "wait") {
      if (!call.wait_began) call.calls_before_wait = notes.calls.rbegin()->first + 1;
      call.wait_began = call.wait_began.value_or(after);
      call.wait_place = record.PlaceId();
    } else if (kind == "released") {
      call.released = call.released.value_or(after);
    } else {
      call.has_failed = record.Flag("failed");
      if (!call.has_failed) call.wait_ended = after;
      call.sender = record.Int32("sender");
    }
  }
};

}  // namespace

const SourceLocation* Notes::FindPlace(std::int64_t place) const {
  const auto found = places.find(place);
  return found != places.end() ? &found->second : nullptr;
}

Result<Notes> ReadNotes(ByteSource& source, const Limits& limits) {
  NotesReader reader;
  std::optional<Notes> step;  // Set once `reader` has gone on to what followed the step.
  std::int64_t missing = 0;   // The records after the step that are promised, and not yet read.
  NoteLines lines(source, limits);
  JsonTape tape(limits.nesting);
  std::string line;
  for (std::int64_t count = 0;; ++count) {
    const Status read = lines.Next(line);
    if (read.ok() && line.empty() && count > 0) break;
    if (!read.ok() || tape.Parse(line) != JsonTape::Outcome::kParsed ||
        !tape.root().is(JsonToken::Kind::kObject)) {
      reader.notes.fault =
          read.ok() ? fmt::format("record {} is not whole", count + 1) : read.error().message;
      if (count == 0) return TraceError(reader.notes.fault);
      break;
    }
    const NoteLine record(&tape.root());
    if (count == 0) missing = ParseInteger<std::int64_t>(record.Text("later_records")).value_or(0);
    const bool begins_later = reader.notes.is_closed && !step && record.Flag("after_step");
    if (step || begins_later) --missing;
    if (begins_later) {
      step = std::exchange(reader, {}).Finish();
    } else if (count > 0) {
      reader.Read(tape.root(), line);
      continue;
    }
    if (const Status header = reader.ReadHeader(record); !header.ok()) return header.error();
  }
  if (missing > 0 && reader.notes.fault.empty()) {
    reader.notes.fault = fmt::format("it lacks {} from after the step", Counted(missing, "record"));
  }
  if (!step) return std::move(reader).Finish();
  step->later = std::make_shared<const Notes>(std::move(reader).Finish());
  step->has_exited = step->later->has_exited;
  step->fault = step->later->fault;
  return *std::move(step);
}

}  // namespace et
