#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "et/base/assumption.h"
#include "et/base/finding.h"
#include "et/plan/plan.h"

namespace et {

using OperatorNames = std::set<std::string_view>;

// Which of a job's operators are in the trace of some replayer's run of it.
struct ReplayedOperators {
  Findings findings;
  Assumptions assumptions;
  std::optional<std::int64_t> passes;  // Empty if the job computes nothing.
  std::int64_t missed = 0;
  std::int64_t added = 0;
  // For each of the job's steps, its operator's name if it does work.
  std::vector<OperatorNames> names_in_job;
  // For each of the replay's steps, the job's operators that were matched with an equal step.
  std::vector<OperatorNames> names_in_replay;
};

bool OnlyMakesOrCopiesData(const Node& node);

// An operator counts as replayed if the replay has one with the same name, shapes and flags, or has
// its translation for another device, or has the inner calls that do all its work.
ReplayedOperators MatchOperators(const Plan& job, const Plan& replay);

// How the trace of any replayer's run differs from one rank of the job. The caller adds the rank to
// the findings.
struct ReplayComparison {
  Findings of_operators;
  Findings of_calls;
  Findings of_buffers;
  Assumptions assumptions;
  Account account;  // The classes of the job's nodes.
  std::int64_t operators_missed = 0;
  std::int64_t calls_missed = 0;
  std::int64_t differences = 0;
};

// `replay` may hold several passes, and the operators that generated its inputs.
ReplayComparison CompareReplay(const Plan& job, const Plan& replay);

}  // namespace et
