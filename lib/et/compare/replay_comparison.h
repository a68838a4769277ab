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

// The result of looking for a job's operators in the trace that a replayer's run produced.
struct ReplayedOperators {
  Findings findings;
  Assumptions assumptions;
  std::optional<std::int64_t> passes;  // How often the job was repeated; empty without compute.
  std::int64_t missed = 0;
  std::int64_t added = 0;
  // For each step of the job's plan, the operator's name; an empty set if the step does no work.
  std::vector<OperatorNames> names_in_job;
  // For each replay step, the names of the job's operators matched with it or an identical step.
  std::vector<OperatorNames> names_in_replay;
};

bool OnlyMakesOrCopiesData(const Node& node);

// An operator of the job counts as replayed if `replay` has one with the same name, shapes and
// non-float arguments, or its equivalent on another device, or the inner calls that do its work.
ReplayedOperators MatchOperators(const Plan& job, const Plan& replay);

// How a replayer's trace differs from one rank of the job. The caller sets the findings' rank.
struct ReplayComparison {
  Findings of_operators;
  Findings of_calls;
  Findings of_buffers;
  Assumptions assumptions;
  Account account;  // How many of the job's nodes are in each NodeClass.
  std::int64_t operators_missed = 0;
  std::int64_t calls_missed = 0;
  std::int64_t differences = 0;
};

// `replay` may repeat the job several times, and may include operators that generated its inputs.
ReplayComparison CompareReplay(const Plan& job, const Plan& replay);

}  // namespace et
