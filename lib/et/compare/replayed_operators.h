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
  std::vector<bool> is_work;  // For each of the job's steps: it is an operator, and no view.
  std::vector<OperatorNames> stands_for;  // For each of the replay's: those that it is like.
};

// It only makes or copies data.
bool IsPlumbing(const Node& node);

// An operator counts as replayed if its name, shapes and flags are there, or its translation, or
// the inner calls that are all its work.
ReplayedOperators MatchOperators(const Plan& job, const Plan& replay);

}  // namespace et
