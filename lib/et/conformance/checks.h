#pragma once

#include "et/conformance/runs.h"

namespace et {

struct CheckReport {
  Findings findings;
  std::string detail;
  std::optional<CheckOutcome> outcome;  // Used if no finding decides. The default is kPassed.
  std::vector<std::string> complaints;  // Problems that are not findings, such as regressions.
  Assumptions assumptions;
  std::vector<std::int64_t> verified;  // For each rank, the collectives whose results were right.
  std::optional<Difference> difference;
};

struct Check {
  std::string_view name;
  Level level;  // Static checks belong to every level, the others to their own.
  CheckReport (*run)(Runs& runs);
  bool (*is_asked_for)(const ConformanceOptions& options) = nullptr;  // Null means always.

  // With --replayer, these checks take the place of the other checks of level replay.
  bool is_of_other_replayer() const { return name.starts_with("Replayer."); }
};

std::span<const Check> AllChecks();

}  // namespace et
