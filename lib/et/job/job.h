#pragma once

#include "et/base/assumption.h"
#include "et/comm/job_match.h"
#include "et/job/workload.h"
#include "et/paths/job_paths.h"

namespace et {

struct JobOptions {
  PlanOptions plan;
  GivenGroups groups;
  std::optional<int> rank;  // Of a single file; or the one rank of a folder to look at alone.
  bool salvages = false;    // Go on with the whole nodes of a file that is cut off or is not JSON.
  Limits limits;
  bool has_some_ranks = false;  // Assume that a rank without a trace behaves like a recorded one.
  std::optional<std::filesystem::path> kineto;  // A file or folder, if it is not beside the traces.
  // These two take time, so a caller asks only if it needs them.
  bool reads_kineto = false;
  bool describes_work = false;  // Fill in RankDigest::work.
};

// What is kept of one rank once its program is freed. Ranks also send it to each other.
struct RankDigest {
  std::string file;  // Its name within the job's folder.
  std::string schema;
  Origin origin;
  bool is_whole = true;
  Findings findings;  // They have no rank yet.
  Assumptions assumptions;

  CallLog comms;                   // The calls that a replay would make.
  std::optional<CallLog> history;  // All calls in its notes, unless those are cut off.
  Account account;
  Cost cost;
  std::vector<ProfilerStep> profiler_steps;
  std::optional<std::int64_t> profiler_step;  // The one selected, if it is not all.
  bool has_added_code = false;                // Its replay may have to compile.

  bool is_dry_run = false;
  bool is_of_some_ranks = false;  // Its dry run left other ranks out.
  std::optional<int> like;        // If it was not recorded, the rank that it is assumed to be like.
  std::optional<std::int64_t> job_peak_bytes;
  std::optional<RecordedStep> recorded_step;
  bool is_profiled = false;     // A Kineto trace has its nodes.
  std::string kineto_fault;     // Why its Kineto trace was not used.
  Findings unreplayed_kernels;  // By that trace. They count only against a replay.

  // Only with JobOptions::describes_work.
  std::shared_ptr<const Workload> work;  // Ranks that do the same share it.
  MemoryHolders memory;
  std::vector<std::int64_t> live_bytes;  // The peak of each equal stretch of the plan's steps.
};

// A job as far as it can be known without running it. No later stage opens its files to learn more,
// unless it needs a rank's whole program again.
struct Job {
  JobPaths paths;
  int world_size = 1;
  std::vector<RankDigest> ranks;  // Parallel to paths.ranks.
  bool is_partial = false;        // One rank of a larger job.
  bool is_for_gpus = false;       // Known only with JobOptions::describes_work.
  std::optional<JobMatch> match;  // Empty if faults in the files leave nothing to match.
  Findings findings;              // All of them.

  std::vector<CallLog> Comms() const;
  bool has_collectives() const;
  bool has_unrecorded_ranks() const;
  bool is_runnable() const {
    return match && match->is_runnable && !findings.Has(Severity::kError);
  }
};

// It has the program's own findings, and none of the rules'.
RankDigest MakeDigest(const Plan& plan, const JobOptions& options);

}  // namespace et
