#pragma once

#include <cstdint>

#include "et/base/assumption.h"
#include "et/base/finding.h"
#include "et/plan/plan.h"

namespace et {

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
