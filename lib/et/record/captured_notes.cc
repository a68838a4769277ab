#include "et/record/captured_notes.h"

#include <nlohmann/json.hpp>

#include <iterator>
#include <sstream>
#include <unordered_map>

#include "et/base/text.h"

namespace et {
namespace {

using NoteRecord = nlohmann::ordered_json;

// An `after` may name a node that was not kept, so it stands for the last one before it that was.
std::uint64_t NewOp(const GraphLaunchNote& launch, std::uint64_t old) {
  const auto next = launch.ops.upper_bound(old);
  return next == launch.ops.begin() ? launch.label : std::prev(next)->second;
}

void MoveToLaunch(NoteRecord& record, const CapturedNotes& captured, const GraphLaunchNote& launch,
                  NotesWriter& writer) {
  const std::string kind = record.begin().key();
  for (const auto& [key, value] : record.items()) {
    const bool is_op =
        key == kind
            ? IsOneOf(key, {"op", "inputs", "region", "function", "backward", "triton", "sync"})
            : IsOneOf(key, {"op", "after", "forward"});
    if (is_op && value != 0) value = NewOp(launch, value);
    if (key == "place") value = writer.PlaceNumber(captured.places.at(value));
    if (key == "stream" && value == captured.stream) value = launch.stream;
  }
  if (kind != "op") return;
  // The launch takes the host no time for each node.
  record["at_ns"] = launch.host_ns;
  record["ns"] = 0;
  record["host_ns"] = {launch.host_ns, launch.host_ns, 0, 0};
}

}  // namespace

void RepeatCalls(const CapturedNotes& captured, NotesWriter& writer, CallNotes& calls) {
  CapturedNotes only_calls{.places = captured.places};
  std::istringstream lines(captured.text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(R"({"call":)") || line.starts_with(R"({"wait":)") ||
        line.starts_with(R"({"waited":)")) {
      only_calls.text += line + '\n';
    }
  }
  RepeatNotes(only_calls, {}, writer, calls);
}

void RepeatNotes(const CapturedNotes& captured, const GraphLaunchNote& launch, NotesWriter& writer,
                 CallNotes& calls) {
  std::unordered_map<std::int64_t, std::int64_t> call_ids;
  std::unordered_set<std::int64_t> older;
  std::istringstream lines(captured.text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(R"({"graph":)") || line.starts_with(R"({"python_kernels":)")) {
      if (launch.is_first) writer.Add(line);
      continue;
    }
    NoteRecord record = NoteRecord::parse(line);
    const std::string kind = record.begin().key();
    const NoteRecord id = record[kind];
    if (kind == "storage") {
      if (record.contains("older")) older.insert(id.get<std::int64_t>());
      if (older.contains(id) || captured.kept_storages.contains(id)) continue;
    } else if (IsOneOf(kind, {"wait", "waited", "released"})) {
      record[kind] = call_ids.at(id);
    } else if (!IsOneOf(kind, {"op", "inputs", "call", "region", "function", "backward", "triton",
                               "sync", "record_event", "wait_event", "priority_of"})) {
      continue;
    }
    MoveToLaunch(record, captured, launch, writer);
    if (kind == "call") {
      call_ids[id] = calls.Repeat(std::move(record));
    } else if (IsOneOf(kind, {"wait", "waited"})) {
      calls.RepeatWait(std::move(record));
    } else {
      writer.Add(record.dump());
    }
  }
}

}  // namespace et
