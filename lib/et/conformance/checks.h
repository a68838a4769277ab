#pragma once

#include "et/conformance/runs.h"

namespace et {

struct CheckReport {
  Findings findings;
  std::string detail;
  std::optional<CheckOutcome> outcome;  // Set if the findings do not tell: it had nothing to go on.
  std::vector<std::string> complaints;  // Those that are no findings.
  Assumptions assumptions;
  std::vector<std::int64_t> verified;  // For each rank, the collectives whose results were right.
  std::optional<Difference> difference;
};

struct Check {
  std::string_view name;
  Level level;  // Static checks belong to every level, the others to their own.
  CheckReport (*run)(Runs& runs);
  bool (*is_asked_for)(const ConformanceOptions& options) = nullptr;  // Null if it always is.
  bool is_of_other_replayer = false;
};

std::span<const Check> AllChecks();

}  // namespace et
