#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "et/base/byte_source.h"
#include "et/base/finding.h"
#include "et/base/limits.h"
#include "et/base/source_location.h"
#include "et/trace/dtype.h"
#include "et/trace/host_times.h"

namespace et {

// What our recorder writes beside a trace; docs/formats.md has the format. An `op` is a node's
// record_id, an `after` the last of those that had begun, and a `place` a key of Notes::places.

inline constexpr int kNotesVersion = 1;

struct OperatorNote {
  double begin_us = 0;
  double duration_us = 0;  // Less the cost of recording, and the time that it had no core.
  std::int64_t place = -1;
  std::optional<std::int64_t> stream;
  // For each tensor, the number of its storage, or -1.
  std::vector<std::int64_t> input_storages;
  std::vector<std::int64_t> output_storages;
  std::optional<HostTimes> host;  // Its clock stands still while recording runs.
};

struct InputNotes {
  std::map<std::size_t, std::vector<double>> floats;  // By argument. The rest are by tensor.
  std::map<std::size_t, double> numbers;
  std::map<std::size_t, std::vector<std::int64_t>> steering;
  std::map<std::size_t, std::vector<std::int64_t>> integers;
};

struct GroupNote {
  std::vector<int> members;
  std::string description;
};

struct CallNote {
  std::int64_t op = 0;
  std::string name;
  std::string group;
  std::int64_t turn = 0;     // In its sequence.
  std::int64_t number = -1;  // Among the rank's collectives that have other members.
  std::vector<DType> dtypes;
  std::vector<std::int64_t> in_numel;
  std::vector<std::int64_t> out_numel;
  std::optional<int> root;
  std::optional<int> peer;
  int tag = 0;
  std::string reduction;
  std::int64_t place = -1;
  bool is_in_forward = false;  // Of the module at its place.
  bool is_from_python = false;
  bool is_on_gpu = false;

  std::optional<std::int64_t> wait_began;  // These three are an `after`.
  std::optional<std::int64_t> wait_ended;
  std::optional<std::int64_t> released;  // The job then had other means to know of its end.
  std::int64_t wait_place = -1;
  std::int64_t calls_before_wait = 0;  // The number of the first call after it.
  bool has_failed = false;
  std::optional<int> sender;  // Of a receive from any source.
};

// A thread computed for this long in no operator.
struct GapNote {
  double us = 0;
  std::int64_t op = 0;  // The label or library's operator around it; 0 if none.
  std::int64_t place = -1;
  bool is_on_other_threads = false;
  bool is_in_transform = false;  // It began or ended in one of torch.func, such as vmap.
};

struct EventNote {
  bool waits = false;  // Otherwise the event is recorded.
  std::int64_t event = 0;
  std::int64_t stream = 0;  // StreamWait::kAll if the record names none.
  std::int64_t after = 0;
};

// A call of code that the dispatcher does not see. Its `op` is a label that the recorder added,
// whose inputs are the call's tensors.
struct CodeNote {
  enum class Kind : std::uint8_t { kGraph, kFunction, kBackward, kTriton };

  Kind kind = Kind::kGraph;
  std::int64_t link = 0;  // The graph's number, or the `op` of a backward pass's forward.
  std::string module;     // Of a function. For a kernel, its file among the resources.
  std::string name;
  std::int64_t inputs = 0;  // A function's results follow them in the label.
  std::vector<std::int64_t> mutated;
  std::string record;  // As written, for the Python that makes the call.
};

struct Notes {
  std::int64_t pid = 0;
  std::int64_t began_ms = 0;  // The observer started between these two, by the steady clock.
  std::optional<std::int64_t> observing_ms;
  int rank = 0;
  int world_size = 1;
  bool keeps_latest = false;  // The hang mode.
  bool is_dry_run = false;    // Its times say nothing, and its calls go back to the job's start.
  bool is_of_some_ranks = false;  // The dry run left others out.
  bool is_on_gpu = false;
  int threads = 1;
  std::map<std::string, bool> switches;
  std::optional<double> unrecorded_step_ms;
  std::int64_t unrecorded_page_faults = 0;

  std::unordered_map<std::int64_t, SourceLocation> places;
  std::unordered_map<std::int64_t, OperatorNote> operators;
  std::unordered_map<std::int64_t, InputNotes> inputs;
  std::map<std::string, GroupNote> groups;
  std::map<std::int64_t, CallNote> calls;  // In the order issued.
  std::vector<std::int64_t> syncs;  // Ids of the operators after which the rank synchronized.
  std::unordered_map<std::int64_t, CodeNote> code;
  std::map<std::int64_t, std::string> graphs;  // For ReadSavedGraph.
  bool has_python_kernels = false;     // PyTorch ran a GPU kernel that only its Python registers.
  std::optional<bool> has_all_graphs;  // No compiler ran that the recorder cannot follow.
  std::vector<GapNote> gaps;
  std::vector<EventNote> events;
  std::map<std::int64_t, std::int64_t> unknown_reads;  // By place.
  std::int64_t peak_bytes = 0;  // On the kind of device that the job computed on.

  double idle_s = 0;  // Since the last call or wait, when the notes end.
  std::int64_t idle_place = -1;
  std::map<std::int64_t, double> usual_idle_s;  // By place, the longest that the rank got past.
  bool is_closed = false;
  bool has_failed = false;  // The recorder, while the job went on.
  bool has_whole_step = false;
  bool has_exited = false;                    // The job then ran to its end, with no exception.
  std::vector<std::int64_t> idle_optimizers;  // The parameters of each that missed a step.
  double recorded_us = 0;                     // Less the cost of recording.
  std::vector<HostTimes> backend_times;       // Of each call that a backend ended.
  std::vector<double> edges_us;  // Where it began and ended, on the clock of HostTimes.

  std::string fault;  // Why reading stopped before the end of the file.

  const SourceLocation* FindPlace(std::int64_t place) const;
};

// Keeps all records before the first that is not whole. Fails if even the first is unusable.
Result<Notes> ReadNotes(ByteSource& source, const Limits& limits = {});

}  // namespace et
