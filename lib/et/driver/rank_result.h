#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "et/base/assumption.h"
#include "et/base/finding.h"
#include "et/base/result.h"
#include "et/comm/routing.h"
#include "et/cost/timeline.h"
#include "et/plan/account.h"

namespace et {

// Enough of some elements to tell whether they arrived, without handing them all back.
struct Digest {
  static constexpr int kSamplesOfEachTensor = 64;

  std::uint64_t hash = 0;       // Of every byte.
  std::vector<double> samples;  // For reductions: at places that depend only on the length.
};

struct CallDigests {
  std::vector<Digest> sent;  // By member of the group.
  std::vector<Digest> received;
  std::string wrong_sum;  // If the rank was given exact shares, and found an element wrong.
};

// A few of an operator's output elements, added up.
struct Checksum {
  NodeId node = 0;
  double sum = 0;
  double magnitude = 0;  // The same sum of absolute values.
  bool is_from_library = false;
};

struct ReplayedCall {
  Collective collective;
  Membership membership;
  int group = 0;                    // Into RankResult::groups.
  std::vector<std::string> labels;  // Those around it in the trace, the outermost first.
  std::vector<CallTime> times;      // For each timed pass.
};

// What the job's own Kineto trace or notes say of the part that was replayed.
struct OriginalTime {
  std::string file;
  std::optional<double> step_ms;
  std::optional<double> host_gaps_ms;
  std::string fault;           // Why it could not be read.
  bool is_comparable = false;  // Both ran on a GPU, or neither.
  std::optional<int> threads;  // Only notes tell, and their times are less the cost of recording.
  std::map<std::string, SourceLocation> slowest_calls;  // By operator.
};

struct RankSetup {
  std::string host;
  int local_rank = 0;
  std::string device;
  std::string backend;  // Empty if the rank had no collective to run.
  int gpus = 0;
  int threads = 1;
  int streams = 1;  // Besides NCCL's own.
  std::string max_connections;
};

struct RankTimes {
  std::vector<double> iteration_ms;
  Timeline timeline;  // Of the one pass in which every step was timed.
  std::vector<ReplayedCall> calls;
  std::map<int, std::vector<int>> groups;  // The members of those that the calls use.
  std::optional<OriginalTime> original;
  bool is_paced = false;
  double planning_ms = 0;    // Reading, planning and matching.
  double allocation_ms = 0;  // Generating the inputs for the first pass.
};

// Peaks, in bytes.
struct RankMemory {
  std::int64_t predicted = 0;
  std::int64_t process = 0;            // On the host.
  std::optional<std::int64_t> device;  // Of tensors on a GPU.
  std::int64_t generated_in_pass = 0;  // Not a peak: the data that a timed pass wrote itself.
};

// The replay's own recording against the job's trace.
struct RecordingComparison {
  Findings missing_operators;
  Findings missing_inner_calls;
  Assumptions assumptions;
  std::int64_t inner_calls_compared = 0;  // Operators that ran on their recorded kind of device.
};

// What the checks compare. Only a verifying replay gathers it.
struct RankEvidence {
  std::vector<NodeId> executed;         // Operators and collectives, in order.
  std::vector<NodeId> run_as_recorded;  // The operators that ran untranslated, with their shapes.
  std::vector<CallDigests> digests;     // For each collective.
  std::vector<Checksum> checksums;
  std::int64_t non_finite_outputs = 0;
  RecordingComparison recording;  // If the request asks for it.
};

// What one rank's replay hands back.
struct RankResult {
  int rank = 0;
  bool finished = false;       // It ran every pass to the end.
  std::optional<Error> error;  // What stopped it, if that is not a finding.
  Account account;
  Findings findings;
  // Computed inputs that were replaced with generated ones, to be valid or give a recorded shape.
  std::vector<NodeId> substituted;
  Assumptions assumptions;  // About its operators.
  RankSetup setup;
  RankTimes times;
  RankMemory memory;
  RankEvidence evidence;
};

}  // namespace et
