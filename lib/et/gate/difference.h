#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/result.h"
#include "et/gate/baseline.h"
#include "et/gate/change.h"

namespace et {

Difference Compare(const Baseline& before, const Baseline& after, const Tolerances& tolerances);

// What the user should do about a baseline of an earlier format.
std::vector<std::string> NoticesOfGate(const Baseline& before);

// Lists the calls whose work the trace does not show, since the gate cannot compare that work.
Assumptions AssumptionsOfGate(const Baseline& after);

inline bool HasRegressed(const Difference& difference) {
  return !difference.empty() && difference.front().effect == Change::Effect::kWorse;
}

// Nothing is worse for certain, but something may be.
inline bool IsUndecided(const Difference& difference) {
  return !difference.empty() && difference.front().effect == Change::Effect::kUndecided;
}

}  // namespace et
