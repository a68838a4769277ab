#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "et/record/call_notes.h"
#include "et/record/notes_writer.h"

namespace et {

// The notes that were taken while a CUDA graph was captured. They are written at each launch.
struct CapturedNotes {
  std::string text;
  std::vector<const SourceLocation*> places;  // By their numbers in `text`.
  // The storages that outlived the capture. The recording of the step has its own records of them.
  std::unordered_set<std::int64_t> kept_storages;
  std::int64_t stream = 0;  // The stream that the capture began on.
};

struct GraphLaunchNote {
  std::map<std::uint64_t, std::uint64_t> ops;  // Each captured node's new `op`, by its old one.
  std::uint64_t label = 0;                     // The `op` of the launch itself.
  std::int64_t stream = 0;
  std::int64_t host_ns = 0;
  bool is_first = true;  // The recording has not seen this graph before.
};

void RepeatNotes(const CapturedNotes& captured, const GraphLaunchNote& launch, NotesWriter& writer,
                 CallNotes& calls);

// The same for a recording that has only c10d calls.
void RepeatCalls(const CapturedNotes& captured, NotesWriter& writer, CallNotes& calls);

}  // namespace et
