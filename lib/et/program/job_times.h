#pragma once

#include "et/trace/host_times.h"
#include "et/trace/kineto.h"
#include "et/trace/trace.h"

namespace et {

enum class TimeSource : std::uint8_t { kNone, kNotes, kKineto };

// What the notes and the Kineto trace say about one node.
struct NodeFacts {
  const SourceLocation* place = nullptr;
  bool is_place_from_stack = false;  // Kineto's. For a backward node that shows only backward().
  std::optional<double> work_us;     // On a GPU, the time of the kernels that the node launched.
  std::optional<HostTimes> host;
};

// CPU time that a thread spent in no operator.
struct Gap {
  double us = 0;
  NodeIndex around = kNoNode;  // A label or a library's operator.
  const SourceLocation* place = nullptr;
  bool is_in_transform = false;  // It began or ended in one of torch.func's, such as vmap.
};

// The job's own step, as a reader is told of it.
struct RecordedStep {
  TimeSource source = TimeSource::kNone;
  double step_us = 0;
  std::optional<double> communication_us;
  double hidden_us = 0;  // The part of that beside which compute ran.
};

// The job's times. Notes leave out the cost of recording, so they are preferred; but only a Kineto
// trace times a GPU's kernels, and one that the user names always wins.
struct JobTimes {
  TimeSource work_source = TimeSource::kNone;  // Of NodeFacts::work_us.
  TimeSource host_source = TimeSource::kNone;  // Of NodeFacts::host and `backend_calls`.
  std::vector<HostTimes> backend_calls;
  bool is_on_gpu = false;

  // From the notes.
  int threads = 1;
  std::optional<double> unrecorded_step_ms;
  std::int64_t unrecorded_page_faults = 0;
  std::optional<Interval> edges_us;        // Where the recorded code began and ended.
  std::vector<std::int64_t> device_syncs;  // Record ids of the nodes after which the host waited.
  double noted_us = 0;                     // The length of the recording.
  std::vector<Gap> gaps;

  // From the Kineto trace.
  std::string kineto_file;
  std::string kineto_fault;  // Why that file was not used.
  std::optional<RecordedStep> profiled;
  double profiled_from_us = 0;
  std::map<std::int64_t, double> profiler_steps_ms;  // By number.
  KinetoTrace events;
};

}  // namespace et
