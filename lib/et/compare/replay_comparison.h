#pragma once

#include <cstdint>

#include "et/base/assumption.h"
#include "et/base/finding.h"
#include "et/plan/plan.h"

namespace et {

// One rank of a job against the trace of any replayer's run of it. The findings have no rank yet.
struct ReplayComparison {
  Findings of_operators;
  Findings of_calls;
  Findings of_buffers;
  Assumptions assumptions;
  Account account;  // The job's.
  std::int64_t operators_missed = 0;
  std::int64_t calls_missed = 0;
  std::int64_t differences = 0;
};

// The replay may hold several passes, and the making of its data.
ReplayComparison CompareReplay(const Plan& job, const Plan& replay);

}  // namespace et
