#ifndef ET_RULES_RANK_SUMMARY_H_
#define ET_RULES_RANK_SUMMARY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "et/base/assumption.h"
#include "et/base/finding.h"
#include "et/plan/account.h"
#include "et/plan/cost.h"
#include "et/program/call_history.h"
#include "et/program/profiler_steps.h"
#include "et/program/rank_comms.h"
#include "et/trace/trace.h"

namespace et {

// What is kept of one rank once its trace is let go, and what ranks send each other.
struct RankSummary {
  std::string file;  // Its name within the job's folder.
  std::string schema;
  bool is_whole = true;
  Findings findings;  // They have no rank yet.
  RankComms comms;
  Account account;
  Cost cost;
  std::vector<ProfilerStep> profiler_steps;
  std::optional<std::int64_t> profiler_step;
  Origin origin;
  Assumptions assumptions;
  bool has_added_code = false;         // Which its rank may have to compile.
  bool matches_kineto = false;         // A Kineto trace was read, and has its nodes.
  Findings unreplayed_kernels;         // By its Kineto trace. They count only against a replay.
  std::optional<CallHistory> history;  // If it has notes, and they lack no call.
  bool is_dry_run = false;
  bool is_of_some_ranks = false;  // Its dry run left others out.
  std::optional<int> like;        // If it has no trace, the rank that it is taken to do as.
  std::optional<std::int64_t> job_peak_bytes;  // By its notes.
};

}  // namespace et

#endif  // ET_RULES_RANK_SUMMARY_H_
